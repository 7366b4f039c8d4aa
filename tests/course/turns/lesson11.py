TURNS = [
    ("Launch 4,000 blocks", [({"shared, 4, 512": "shared, 4000, 512"}, "1024000 atomics on global")]),
    ("has only the reader's. Mend it", [
        ({"cuda.syncthreads()  # Is": "cuda.threadfence()  # Is"}, r"No findings\.' (\S+) \1 \1"),
    ]),
]  # fmt: skip
