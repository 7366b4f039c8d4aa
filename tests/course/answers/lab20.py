"""Each answer is the solution with these changes."""

READ_B = 'for (int i = 0; i < n; i++) scanf("%f", &b[i]);'
SQUARE = "square<<<blocks, 256>>>(a, n);"
ATTACH = "CHECK(cudaStreamAttachMemAsync(streams[k], frames[k], 0, cudaMemAttachSingle));"
BEGIN = "CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));"
ROUNDS = "for (int round = 0; round < rounds; round++)"

ANSWERS = {
    "20.combine": {
        "stub": "The host writes managed memory",
        "right": [{READ_B: "", SQUARE: f"{SQUARE} cudaDeviceSynchronize(); {READ_B}"}],
        "wrong": [
            ({READ_B: "", SQUARE: f"{SQUARE} {READ_B}"}, "The host writes managed memory"),
            ({"CHECK(cudaDeviceSynchronize());": ""}, "The host reads managed memory"),
        ],
    },
    "20.soften": {
        "stub": "2 times the bytes of memory traffic",
        "right": [{"cudaHostAlloc(&out, bytes, cudaHostAllocMapped)": "cudaMallocManaged(&out, bytes)",
                   "cudaFreeHost(out)": "cudaFree(out)"}],
        "wrong": [
            ({"cudaMallocManaged(&a, bytes)": "cudaHostAlloc(&a, bytes, cudaHostAllocMapped)",
              "cudaFree(a)": "cudaFreeHost(a)"}, "times the bytes of memory traffic"),
            ({"CHECK(cudaStreamSynchronize(stream));": ""}, "may still be writing"),
        ],
    },
    "20.settle": {
        "stub": "more than six launches",
        "right": [{"CaptureModeGlobal": "CaptureModeThreadLocal",
                   "CHECK(cudaGraphLaunch(ready, stream));": "CHECK(cudaGraphLaunch(ready, 0));",
                   "cudaStreamSynchronize(stream)": "cudaDeviceSynchronize()"}],
        "wrong": [
            # As if the capture had run the first round.
            ({"int round = 0": "int round = 1"}, r"`out\[0\]` is"),
            ({"fade<<<blocks, 256, 0, stream>>>": "fade<<<blocks, 256>>>"}, "spoils the capture"),
            ({"CHECK(cudaGraphExecDestroy(ready));": ""}, "an executable graph is never destroyed"),
            # All the rounds in one graph.
            ({ROUNDS: "", BEGIN: f"{BEGIN} {ROUNDS} {{", "CHECK(cudaGetLastError());": "}"},
             "more than six launches"),
        ],
    },
    "20.camera": {
        "stub": "waits for each kernel",
        # It waits after the launch, for the other stream.
        "right": [{"CHECK(cudaStreamSynchronize(stream));": "if (k == 0) cudaDeviceSynchronize();",
                   "CHECK(cudaGetLastError());": "cudaStreamSynchronize(streams[1 - k % 2]);"}],
        "wrong": [
            ({ATTACH: ""}, "The host writes managed memory"),
            ({"CHECK(cudaStreamSynchronize(stream));": "if (k == 0) cudaDeviceSynchronize();"},
             "(?s)count = 3.*The host writes"),
            ({ATTACH: "", "cudaMallocManaged(": "cudaMallocHost(", "cudaFree(": "cudaFreeHost("},
             "times the bytes of memory traffic"),
        ],
    },
}  # fmt: skip
