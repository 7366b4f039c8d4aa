"""Each answer is the solution with these changes."""

A_BUFFER_EACH = {
    "tracks[k] = d_samples + start;": """cudaMalloc(&tracks[k], lengths[k] * sizeof(float));
        cudaMemcpy(tracks[k], &samples[start], lengths[k] * sizeof(float), cudaMemcpyHostToDevice);""",
    "CHECK(cudaMemcpy(d_samples, samples.data(), total * sizeof(float), cudaMemcpyHostToDevice));": "",
    "CHECK(cudaFree(d_out));": "cudaFree(d_out); for (float* track : tracks) cudaFree(track);",
}
START, STOP = "CHECK(cudaEventRecord(start));", "CHECK(cudaEventRecord(stop));"
AFTER_THE_KERNEL, UPLOAD = "CHECK(cudaGetLastError());", "CHECK(cudaMemcpy(d_a, a,"
DOWNLOAD = "CHECK(cudaMemcpy(x, d_x, row_bytes, cudaMemcpyDeviceToHost));"
WARM_UP = """cublasSgemv(handle, CUBLAS_OP_T, cols, rows, &one, d_a, cols, d_x, 1, &zero, d_scores, 1);
    drop_negatives<<<(rows + 255) / 256, 256>>>(d_scores, rows);"""
IN_TWO_LAPS = {
    AFTER_THE_KERNEL: "cudaEvent_t lap; cudaEventCreate(&lap); cudaEventRecord(lap);",
    "CHECK(cudaEventElapsedTime(&ms, start, stop));": """float more; cudaEventElapsedTime(&ms, start, lap);
        cudaEventElapsedTime(&more, lap, stop); ms += more; cudaEventDestroy(lap);""",
}
IN_A_STREAM = {
    START: "cudaStream_t s; cudaStreamCreate(&s); cublasSetStream(handle, s); cudaEventRecord(start, s);",
    "256>>>": "256, 0, s>>>",
    STOP: "cudaEventRecord(stop, s); cudaMemcpyAsync(x, d_x, row_bytes, cudaMemcpyDeviceToHost, s);",
    DOWNLOAD: "cudaStreamSynchronize(s); cudaStreamDestroy(s);",
}
FROM_THE_UPLOAD = {
    "cudaEvent_t start, stop;": "cudaEvent_t stop;",
    "CHECK(cudaEventCreate(&start));": "",
    START: "",
    UPLOAD: f"cudaEvent_t start; cudaEventCreate(&start); {START} {UPLOAD}",
}
UNTIMED = "its events do not enclose"

ANSWERS = {
    "19.calibrate": {
        "stub": "cudaMemcpyToSymbol",
        "right": [{"cudaMemcpyFromSymbol(a.data(), pixels, n * sizeof(float))":
                   "cudaMemcpy(a.data(), d_pixels, n * sizeof(float), cudaMemcpyDeviceToHost)"}],
        "wrong": [
            ({">>>(d_pixels, n)": ">>>(pixels, n)"}, "cudaGetSymbolAddress"),
            ({"CHECK(cudaGetSymbolAddress((void**)&d_pixels, pixels));":
              "cudaMalloc(&d_pixels, 4 * n); cudaMemcpy(d_pixels, a.data(), 4 * n, cudaMemcpyDefault);",
              "CHECK(cudaMemcpyFromSymbol(a.data(), pixels, n * sizeof(float)));":
              "cudaMemcpy(a.data(), d_pixels, 4 * n, cudaMemcpyDefault); cudaFree(d_pixels);"},
             "it allocates memory"),
        ],
    },
    "19.streaks": {
        "stub": "times the sectors written",
        # A pitch of its own choosing.
        "right": [{"cudaMallocPitch(&d_out, &out_pitch, row_bytes, height - 1)":
                   "cudaMalloc(&d_out, (out_pitch = (row_bytes + 31) / 32 * 32) * (height - 1))"}],
        "wrong": [
            ({"(float*)((char*)image + y * pitch)": "image + y * pitch"}, r"reads image\[512\]"),
            ({"cudaMemcpy2D(d_image, pitch, image.data(), row_bytes, row_bytes, height,":
              "cudaMemcpy(d_image, image.data(), row_bytes * height,"}, "which nothing has written"),
            ({"cudaMallocPitch(&d_image, &pitch, row_bytes, height)":
              "cudaMalloc(&d_image, (pitch = row_bytes) * height)"}, "times the sectors read"),
        ],
    },
    "19.mixdown": {
        "stub": "Not attempted",
        "right": [A_BUFFER_EACH],
        "wrong": [
            ({"= d_samples + start": "= samples.data() + start"}, "which is host memory"),
            ({"count * sizeof(float*)": "count * sizeof(float)"}, "out-of-bounds error in mix"),
            ({"start += lengths[k]": "start = lengths[k]"}, r"`out\[0\]` is"),
        ],
    },
    "19.recall": {
        "stub": "Not attempted",
        # Another kind of pinned memory, and another wait.
        "right": [{"cudaMallocHost(&a, rows * row_bytes)":
                   "cudaHostAlloc(&a, rows * row_bytes, cudaHostAllocWriteCombined)",
                   "cudaEventSynchronize(stop)": "cudaDeviceSynchronize()"},
                  # It also waits for the first event.
                  {AFTER_THE_KERNEL: "CHECK(cudaEventSynchronize(start));"},
                  {START: WARM_UP + START}, IN_TWO_LAPS, IN_A_STREAM],
        "wrong": [
            ({"OP_T, cols, rows, &one, d_a, cols": "OP_N, rows, cols, &one, d_a, rows"}, r"`out\[0\]` is"),
            ({"CHECK(cudaMallocHost(&x, row_bytes));": "std::vector<float> v(cols); x = v.data();",
              "{a, x}": "{a}"}, "copies of pageable memory"),
            ({"CHECK(cudaEventElapsedTime(&ms, start, stop));": "ms = 0;"}, "does not time"),
            ({STOP: "", AFTER_THE_KERNEL: STOP}, UNTIMED),
            ({STOP: "", AFTER_THE_KERNEL: STOP, "cudaEventSynchronize(stop)": "cudaDeviceSynchronize()"},
             UNTIMED),
            ({START: "", AFTER_THE_KERNEL: START}, UNTIMED),
            ({"&ms, start, stop": "&ms, stop, start"}, UNTIMED),
            (IN_A_STREAM | {"cudaEventRecord(stop, s);": "cudaStream_t idle; cudaStreamCreate(&idle);"
                            "cudaEventRecord(stop, idle); cudaStreamDestroy(idle);"}, UNTIMED),
            ({"CHECK(cublasDestroy(handle));": ""}, "a cuBLAS handle is never destroyed"),
            ({"CHECK(cudaEventDestroy(stop));": ""}, "an event is never destroyed"),
            (FROM_THE_UPLOAD, "its time includes a copy"),
            ({DOWNLOAD: "", STOP: DOWNLOAD + STOP}, "its time includes a copy"),
            ({r'fprintf(stderr, "%g ms (modelled, on a virtual GPU)\n", ms);': ""}, "not print the time"),
        ],
    },
}  # fmt: skip
