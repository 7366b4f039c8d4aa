"""Each answer is the solution with these changes."""

LAUNCH = "square<<<(n + threads - 1) / threads, threads>>>(d_a, n);"
COUNT = "int count = min(room, n - start);"
FREE = "CHECK(cudaFree(d_out));"
COPY_IN = "cudaMemcpy(d_a, a.data() + start, count * sizeof(float), cudaMemcpyHostToDevice)"


def with_more_buffers(before="", in_the_loop="", after=""):
    return {"float *d_a, *d_out;": f"float *d_a, *d_out; {before}", COUNT: COUNT + in_the_loop,
            FREE: FREE + after}  # fmt: skip


def keeping_every_piece(allocate):
    in_the_loop = f"kept.push_back(d_a); {allocate}(&d_a, count * sizeof(float));"
    return with_more_buffers("std::vector<float*> kept;", in_the_loop, "for (float* p : kept) cudaFree(p);")


TWO_PAIRS_IN_TURN = with_more_buffers(
    "float *e_a, *e_out; cudaMalloc(&e_a, room * 4); cudaMalloc(&e_out, room * 4);",
    "std::swap(d_a, e_a); std::swap(d_out, e_out);",
    "cudaFree(e_a); cudaFree(e_out);",
)
ALL_ON_THE_DEVICE = with_more_buffers(
    "float* all; cudaMalloc(&all, n * 4); cudaMemcpy(all, a.data(), n * 4, cudaMemcpyHostToDevice);",
    after="cudaFree(all);",
) | {COPY_IN: "cudaMemcpy(d_a, all + start, count * sizeof(float), cudaMemcpyDeviceToDevice)"}
ALL_PINNED = with_more_buffers(
    "float* all; cudaMallocHost(&all, n * 4); std::copy(a.begin(), a.end(), all);", after="cudaFreeHost(all);"
) | {"a.data() + start": "all + start"}

ANSWERS = {
    "18.negate": {
        "stub": "`a` has only 4",
        "right": [{"new float[n]": "(float*)malloc(n * sizeof *a)", "delete[] a": "free(a)"}],
        "wrong": [
            ({"n * sizeof(float)": "sizeof(a)"}, "reads 8 bytes"),
            ({"cudaFree(d_a)": "delete[] d_a"}, "Release it with cudaFree"),
        ],
    },
    "18.retry": {
        "stub": "2,048 threads",
        "right": [
            {"cudaGetLastError() == cudaSuccess) break": "!cudaPeekAtLastError()) break; cudaGetLastError()"}
        ],
        "wrong": [
            ({"while (true) {": "int blocks = (n + threads - 1) / threads; while (true) {",
              LAUNCH: "square<<<blocks, threads>>>(d_a, n);"}, r"`out\[512\]` is"),
            ({"cudaGetLastError()": "cudaDeviceSynchronize()"}, "2,048 threads"),
            ({"while (true) {": "while (threads > 1024) threads /= 2; while (true) {",
              "if (cudaGetLastError() == cudaSuccess)": ""}, "never asks"),
            ({"while (true) {": "while (threads > 1024) threads /= 2; while (true) {"}, "without trying it"),
        ],
    },
    "18.thumbnail": {
        "stub": "Not attempted",
        # A thread for each pixel of the input.
        "right": [
            {"grid((out_width + 31) / 32, (out_height + 7) / 8)": "grid((width + 31) / 32, (height + 7) / 8)",
             "x < out_width && y < out_height": "x % 2 == 0 && y % 2 == 0 && x < width && y < 2 * out_height",
             "y * out_width + x": "y / 2 * out_width + x / 2", "2 * y * width + 2 * x": "y * width + x"},
            # Only the rows that are kept go to the device.
            {"cudaMemcpy(d_image, image.data(), bytes,":
             "cudaMemcpy2D(d_image, 4 * width, image.data(), 8 * width, 4 * width, out_height,",
             "2 * y * width": "y * width"},
        ],
        "wrong": [
            ({"image[2 * y * width": "image[2 * y * out_width"}, r"`out\[1, 0\]` is"),
            ({"(out_width + 31) / 32, (out_height + 7) / 8": "(out_height + 31) / 32, (out_width + 7) / 8"},
             "nothing has written 26 of the 34"),
            ({"d_out, out_bytes, cudaMemcpyD": "d_out, bytes, cudaMemcpyD"}, "32 bytes"),
            ({"image[2 * y * width + 2 * x]": "image[y * out_width + x]", "int *d_image, *d_out;":
              "for (int i = 0; i < out_height * out_width; i++)"
              "    image[i] = image[i / out_width * 2 * width + i % out_width * 2];"
              "int *d_image, *d_out;"}, "the host picks the pixels"),
        ],
    },
    "18.pieces": {
        "stub": "Not attempted",
        "right": [
            # Smaller pieces than would fit.
            with_more_buffers("room = min(room, 2048);"),
            with_more_buffers(in_the_loop="cudaFree(d_a); cudaMalloc(&d_a, count * sizeof(float));"),
            with_more_buffers(in_the_loop="cudaFreeAsync(d_a, 0); cudaMallocAsync(&d_a, count * 4, 0);"),
            TWO_PAIRS_IN_TURN,
            ALL_PINNED,
        ],
        "wrong": [
            ({"start += room - 1": "start += room"}, r"`out\[1\]` is 0,"),
            ({"min(room, n - start)": "room"}, "36 bytes"),
            ({"float *d_a, *d_out;": "room = n; float *d_a, *d_out;"}, "more than `room` floats"),
            (keeping_every_piece("cudaMalloc"), "times the bytes on the device at once"),
            (keeping_every_piece("cudaMallocManaged"), "times the bytes on the device at once"),
            (ALL_ON_THE_DEVICE, "times the bytes on the device at once"),
        ],
    },
}  # fmt: skip
