import copy
import pickle

import numpy as np
import pytest
from numba import cuda

import labkit
from labkit import boards
from labkit.kernels.transfers import halve, managed_variable

N = 64
EXCLUSIVE = ("tk1", "nano", "tx2", "xavier-nx", "agx-xavier", "orin-nano", "agx-orin")


@pytest.fixture
def xavier():
    with labkit.virtual("agx-xavier", quiet=True) as gpu:
        yield gpu


def kinds(gpu):
    return [finding.kind for finding in gpu.findings]


def on_device(size=N):
    return cuda.to_device(np.ones(size, np.float32))


def launch_elsewhere(stream=0):
    values = cuda.mapped_array(N, np.float32)
    halve[1, N, stream](values, values)


# Managed memory.


@pytest.mark.parametrize("board", boards.NAMES)
def test_any_managed_buffer_is_fatal_during_a_kernel_without_concurrent_access(board):
    with labkit.virtual(board, quiet=True) as gpu:
        unrelated = cuda.managed_array(N, np.float32)
        launch_elsewhere()
        unrelated[0] = 1
    assert kinds(gpu) == ["managed"] * (board in EXCLUSIVE)


def test_the_managed_finding_names_both_lines_and_the_board(xavier):
    out = cuda.managed_array(N, np.float32)
    halve[1, N](on_device(), out)
    out.sum()
    [finding] = xavier.findings
    assert (finding.severity, finding.kernel) == ("error", "halve")
    assert finding.location.text.strip() == "out.sum()"
    assert finding.other.text.strip() == "halve[1, N](on_device(), out)"
    assert "Jetson AGX Xavier that kills the process" in finding.message


def test_memory_allocated_after_the_launch_is_no_safer(xavier):
    launch_elsewhere()
    cuda.managed_array(N, np.float32).fill(0)
    assert kinds(xavier) == ["managed"]


def test_a_library_kernel_counts_and_a_copy_does_not(xavier):
    import cupy as cp

    managed = cuda.managed_array(N, np.float32)
    cuda.to_device(cuda.pinned_array(N), stream=cuda.stream())
    managed[0] = 1
    assert kinds(xavier) == []
    cp.zeros(N)
    managed[0] = 2
    assert kinds(xavier) == ["managed"]


def test_a_managed_variable_counts_even_if_its_module_loads_late(xavier):
    import cupy as cp

    launch_elsewhere()
    module = cp.RawModule(code='__managed__ int total; extern "C" __global__ void one() { total = 1; }')
    int(managed_variable(module, "total", np.int32)[0])
    assert kinds(xavier) == ["managed"]


def wait_for_event(stream):
    event = cuda.event()
    event.record(stream)
    event.synchronize()


@pytest.mark.parametrize(
    ("wait", "is_enough"),
    [
        (lambda stream: cuda.synchronize(), True),
        (lambda stream: stream.synchronize(), True),
        (wait_for_event, True),
        (lambda stream: on_device().copy_to_host(), True),
        (lambda stream: cuda.stream().synchronize(), False),
        (lambda stream: wait_for_event(cuda.stream()), False),
        (lambda stream: cuda.to_device(np.ones(N), stream=stream), False),
    ],
)
def test_only_a_wait_that_covers_the_kernel_ends_the_danger(xavier, wait, is_enough):
    managed, stream = cuda.managed_array(N, np.float32), cuda.stream()
    launch_elsewhere(stream)
    wait(stream)
    managed[0] = 1
    assert kinds(xavier) == ([] if is_enough else ["managed"])


def test_a_page_fault_is_not_a_synchronise(gpu):
    earlier, out, values = cuda.managed_array(N, np.float32), cuda.managed_array(N, np.float32), on_device()
    halve[1, N](values, earlier)
    cuda.synchronize()
    halve[1, N](values, out)
    earlier.sum()
    assert kinds(gpu) == []
    out.sum()
    assert kinds(gpu) == ["race"]


# Early reads and writes by the host.


@pytest.mark.parametrize("board", ["nano", "agx-orin", "thor", "h200"])
def test_results_may_not_be_read_before_synchronising(board):
    with labkit.virtual(board, quiet=True) as gpu:
        target, mapped, values = (
            cuda.pinned_array(N, np.float32),
            cuda.mapped_array(N, np.float32),
            on_device(),
        )
        values.copy_to_host(target, stream=cuda.stream())
        target.sum()
        halve[1, N](values, mapped)
        mapped.sum()
        cuda.synchronize()
        assert target.sum() + mapped.sum() == 1.5 * N
    assert [(finding.kind, finding.message) for finding in gpu.findings] == [
        ("race", "The host reads pinned memory that an asynchronous copy may still be writing."),
        ("race", "The host reads mapped memory (out) that the kernel halve may still be writing."),
    ]


@pytest.mark.parametrize("blocking", [False, True])
def test_cupy_get_is_early_only_if_it_does_not_block(gpu, blocking):
    import cupy as cp
    import cupyx

    cp.ones(N).get(out=cupyx.empty_pinned(N), blocking=blocking).sum()
    assert kinds(gpu) == ([] if blocking else ["race"])


def test_a_source_may_be_read_but_not_refilled(gpu):
    source = cuda.pinned_array(N, np.float32)
    cuda.to_device(source, stream=cuda.stream())
    source.sum()
    assert kinds(gpu) == []
    source[:] = 2
    assert "writes pinned memory that an asynchronous copy may still be reading" in gpu.findings[0].message


@pytest.fixture
def in_flight(gpu):
    target = cuda.pinned_array(N, np.float32)
    on_device().copy_to_host(target, stream=cuda.stream())
    return target


@pytest.mark.parametrize(
    "touch",
    [
        *(repr, str, list, sum, copy.copy, copy.deepcopy, pickle.dumps, np.mean, np.sort, np.cumsum),
        lambda a: a[3],
        lambda a: a[[1, 2]],
        lambda a: a[8:].reshape(2, -1).T.max(),
        lambda a: a + 1,
        lambda a: np.allclose(a, 1),
        lambda a: np.concatenate([a, a]),
        lambda a: np.copyto(np.empty(N), a),
        lambda a: np.add(1, 1, out=a),
        lambda a: a.astype(int),
        lambda a: a.tolist(),
        lambda a: a.fill(0),
        lambda a: cuda.pinned_array(N).dot(a),
        lambda a: [item for item in a if item],
    ],
)
def test_each_way_of_touching_gives_one_finding(gpu, in_flight, touch):
    touch(in_flight)
    assert kinds(gpu) == ["race"]


def test_views_and_shapes_touch_nothing(gpu, in_flight):
    rows = [*in_flight.reshape(4, -1), *np.split(in_flight, 2), in_flight[::2], np.empty_like(in_flight)]
    assert ([len(row) for row in rows], kinds(gpu)) == ([16] * 4 + [32] * 3 + [64], [])


def test_a_finished_chunk_may_be_read_while_others_are_in_flight(gpu):
    target, values, streams = (
        cuda.pinned_array((2, N), np.float32),
        on_device(),
        [cuda.stream(), cuda.stream()],
    )
    for row, stream in zip(target, streams, strict=True):
        values.copy_to_host(row, stream=stream)
    for row, stream in zip(target, streams, strict=True):
        stream.synchronize()
        assert row.sum() == N
    assert kinds(gpu) == []


def test_new_memory_at_a_freed_address_is_clean(gpu):
    values, stream = on_device(), cuda.stream()
    for _ in range(20):
        target = cuda.pinned_array(N, np.float32)
        target[:] = 0
        values.copy_to_host(target, stream=stream)
        del target
    assert kinds(gpu) == []


# Races between streams.


@pytest.mark.parametrize("order", [None, "event", "synchronise", "same stream", "default stream"])
def test_a_kernel_must_wait_for_the_copy_of_its_input(gpu, order):
    copying, computing, copied = cuda.stream(), cuda.stream(), cuda.event()
    values = cuda.to_device(cuda.pinned_array(N, np.float32), stream=copying)
    copied.record(copying)
    if order == "event":
        copied.wait(computing)
    if order == "synchronise":
        copying.synchronize()
    stream = {"same stream": copying, "default stream": 0}.get(order, computing)
    halve[1, N, stream](values, cuda.device_array(N, np.float32))
    race = (
        "The kernel halve reads memory (values) that an asynchronous copy, in another stream, "
        "may still be writing."
    )
    assert [finding.message for finding in gpu.findings] == ([] if order else [race])


def test_streams_may_not_share_one_staging_buffer(gpu):
    staging, out = cuda.device_array(N, np.float32), cuda.device_array((2, N), np.float32)
    for row, chunk in enumerate(cuda.pinned_array((2, N), np.float32)):
        stream = cuda.stream()
        staging.copy_to_device(chunk, stream=stream)
        halve[1, N, stream](staging, out[row])
    assert set(kinds(gpu)) == {"race"}
    assert gpu.findings[0].message.startswith(
        "A copy writes memory (values) that the kernel halve, in another"
    )


@cuda.jit
def share(table, out, first, total):
    i = cuda.grid(1)
    out[first + i] = table[i]
    cuda.atomic.add(total, 0, 1)


def test_streams_may_share_reads_atomics_and_separate_parts_of_an_array(gpu):
    table, out, total = on_device(), on_device(2 * N), on_device(1)
    for first in (0, N):
        share[1, N, cuda.stream()](table, out, first, total)
    assert (total.copy_to_host()[0], kinds(gpu)) == (1 + 2 * N, [])


def test_a_kernel_is_held_to_the_part_that_it_touched(gpu):
    table, out, total = on_device(), cuda.mapped_array(2 * N, np.float32), cuda.mapped_array(1, np.float32)
    share[1, N, cuda.stream()](table, out, 0, total)
    out[N:] = 0
    assert kinds(gpu) == []
    share[1, N, cuda.stream()](table, out, N - 1, total)
    total.sum()
    assert [(finding.kind, finding.array) for finding in gpu.findings] == [("race", "out"), ("race", "total")]


@pytest.mark.parametrize("later", [0, 200, 255, 256, 257, 700])
@pytest.mark.parametrize("waits", [False, True])
def test_work_from_the_time_of_one_stream_races_with_a_second(gpu, later, waits):
    a, b = (cuda.mapped_array(N, np.float32) for _ in "ab")
    first, second = cuda.stream(), cuda.stream()
    for _ in range(later):
        halve[1, N, first](b, b)
    halve[1, N, first](a, a)
    halve[1, N, first](b, b)
    if waits:
        first.synchronize()
    halve[1, N, second](a, a)
    assert kinds(gpu) == ([] if waits else ["race"])
