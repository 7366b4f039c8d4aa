TURNS = [
    ("Try 1, 2, 10 and 20 steps", [
        ({"steps = 200": "steps = 1"}, r"[67]\.\d+ µs \(modelled"),
        ({"steps = 1": "steps = 2"}, r"[67]\.\d+ µs \(modelled"),
        ({"steps = 2": "steps = 10"}, r"(9|10)\.\d+ µs \(modelled"),
        ({"steps = 10": "steps = 20"}, r"1[23]\.\d µs \(modelled"),
    ]),
]  # fmt: skip
