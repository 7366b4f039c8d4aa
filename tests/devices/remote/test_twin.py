"""RawKernels and their times, on a board behind a real sshd."""

import os
import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labkit
from labkit import plots, timing
from labkit.devices import settings
from labkit.devices.remote import mirror
from labkit.devices.remote.failures import NotForBoard, RemoteError
from labkit.devices.remote.helper import Op, When
from labkit.devices.remote.host import reach
from labkit.devices.remote.link import Job
from labkit.devices.remote.twin import Twin
from labkit.devices.session import session
from labkit.runtime import backends
from labkit.timing import catalogue, experiment, remote

# NVRTC builds the twin's kernels and nvcc the board's, so WHERE says whose result it is.
CODE = r"""
#ifdef __CUDACC_RTC__
#define WHERE 1
#else
#define WHERE 2
#endif
#if WHERE >= 1
const int ONE = 1;
#endif
#define IN_CONSTANT_MEMORY \
    __constant__
const int TWO = 2;
__constant__ int scale[ONE] = {1};
__device__ int calls;
struct Pair { int* to; int amount; };
extern "C" __global__ void step(int* a) { a[threadIdx.x] += WHERE * scale[0]; atomicAdd(&calls, ONE); }
extern "C" __global__ void say() { printf("from %d\n", WHERE); }
extern "C" __global__ void pair(Pair p) { *p.to = p.amount * WHERE; }
extern "C" __global__ void follow(int** table) { *table[0] = WHERE; }
extern "C" __global__ void spin(volatile int* a) { while (WHERE == 1 && *a == 0) {} *a = WHERE; }
extern "C" __global__ void keep(long long n, double x, long long* a) {
    a[0] = -n, a[1] = -__double_as_longlong(x), a[2] = WHERE;
}
extern "C" __global__ void span(int* first, int* end) { *first = 10 * (end - first) + WHERE; }
// As long is on a TK1.
#if WHERE == 1
typedef long long Long;
#else
typedef int Long;
#endif
extern "C" __global__ void longs(const Long* __restrict__ from, int* a) { *a = 10 * from[1] + WHERE; }
extern "C" __global__ void one_long(Long n, int* a) { *a = 10 * (n % 7) + WHERE; }
extern "C" __global__ void fetch(cudaTextureObject_t t, int* a) { *a = t ? tex1Dfetch<int>(t, TWO) : WHERE; }
template <class T> __global__ void put(T* a) { *a = WHERE; }
"""


@pytest.fixture(scope="module")
def module():
    with labkit.virtual():
        import cupy

        return cupy.RawModule(code=CODE, name_expressions=["put<float>"])


@pytest.fixture
def twin(sshd):
    with backends.using(Twin(reach("tx2"), settings.read(), context=session.context)) as twin:
        yield twin


@pytest.fixture
def cp(twin):
    import cupy

    return cupy


@pytest.fixture
def launch(module, twin):
    return lambda name, *args, threads=1: module.get_function(name)((1,), (threads,), args)


@pytest.fixture
def as_if_real(twin):
    """Takes the road of a real board, with its flush, hold and repeats. Its times mean nothing."""
    twin.is_stand_in = False


@pytest.fixture
def requests(twin, monkeypatch):
    """The steps of each request to the helper."""
    seen, helper = [], twin.mirror.gpu.helper
    ask = helper.ask
    monkeypatch.setattr(helper, "ask", lambda steps, *rest: (seen.append(steps), ask(steps, *rest))[1])
    return seen


def test_the_board_is_recognised(twin):
    assert (twin.board.name, twin.title, twin.mirror.gpu.target) == ("tx2", "Jetson TX2", (6, 2))


def test_results_are_the_boards_and_counters_the_twins(twin, cp, launch, module):
    a = cp.arange(8, dtype=np.int32)
    scale, calls = (cp.ndarray(1, np.int32, module.get_global(name)) for name in ("scale", "calls"))
    scale[0], calls[0] = 10, 0
    launch("step", a[2:], threads=4)
    scale[0] = 1
    launch("step", a, threads=1)
    assert (a.tolist(), calls.tolist()) == ([2, 1, 22, 23, 24, 25, 6, 7], [5])
    assert ([trace.kernel for trace in twin.traces], twin.findings) == (["step", "step"], [])


def test_a_texture_keeps_back_only_the_kernel_that_reads_it(cp, launch, capsys):
    a = cp.zeros(2, np.int32)
    launch("fetch", np.uint64(0), a)
    launch("step", a[1:])
    assert a.tolist() == [1, 2]
    assert "fetch ran on the virtual Jetson TX2 alone: it uses a texture" in capsys.readouterr().err


def test_a_generated_kernel_stays_on_the_twin_and_says_why(cp, capsys):
    assert cp.ElementwiseKernel("T x", "T y", "y = x + 1", "more")(cp.arange(2)).tolist() == [1, 2]
    assert "so there is no source to send" in capsys.readouterr().err


def test_templates_structs_and_printf(cp, launch, capsys):
    a, b = cp.zeros(1, np.float32), cp.zeros(1, np.int32)
    launch("put<float>", a)
    launch("pair", np.array((b.data.ptr, 21), np.dtype("u8, i4", align=True)))
    launch("say")
    assert (a.tolist(), b.tolist(), capsys.readouterr().out) == ([2], [42], "from 2\n")


def test_a_launch_is_one_round_trip_and_sends_only_what_has_changed(cp, launch, requests):
    launch("put<float>", a := cp.asarray(np.random.default_rng(0).random(10_000, np.float32)))
    requests.clear()
    launch("put<float>", a)
    a[5] = 7
    launch("put<float>", a)
    assert [sum(len(step.data) for step in steps) > a.nbytes for steps in requests] == [False, True]


@pytest.mark.parametrize(("name", "threads", "danger"), [("step", 32, "fault"), ("spin", 1, "hang")])
def test_what_the_twin_sees_fault_or_hang_is_not_sent(
    twin, cp, launch, requests, capsys, name, threads, danger
):
    twin.settings = settings.Settings(**vars(twin.settings) | {"budget": 10_000})
    launch(name, a := cp.zeros(4, np.int32), threads=threads)
    assert f"it could {danger} on the board (LABKIT_TWIN=off sends" in capsys.readouterr().err
    assert 2 not in a.tolist()
    assert [step for steps in requests for step in steps if step.op == Op.TIME] == []
    assert {finding.kind for finding in twin.findings} <= {"out-of-bounds", "runaway"} != set()


def test_with_the_twin_off_it_is_sent(twin, cp, launch, monkeypatch):
    monkeypatch.setenv("LABKIT_TWIN", "off")
    launch("spin", a := cp.zeros(1, np.int32))
    assert (a.tolist(), twin.traces) == ([2], [])


def test_pointers_in_memory_keep_a_kernel_here(cp, launch, capsys):
    a = cp.zeros(1, np.int32)
    launch("follow", cp.asarray(np.uint64([a.data.ptr])))
    assert a.tolist() == [1]
    assert "follow ran on the virtual Jetson TX2 alone: its memory holds pointers" in capsys.readouterr().err


def test_a_number_is_never_taken_for_an_address(cp, launch, capsys):
    a = cp.zeros(3, np.int64)
    for number, where in [(a.data.ptr + 2**20, 2), (a.data.ptr, 1)]:
        launch("keep", np.int64(number), np.int64(a.data.ptr).view(np.float64), a)
        assert a.tolist() == [-number, -a.data.ptr, where]
    assert "may be a number or an address" in capsys.readouterr().err


def test_the_end_of_mapped_memory_is_the_boards_too(cp, launch):
    from numba import cuda

    (host := cuda.mapped_array(1024, np.int32))[:] = 0
    launch("span", a := cp.asarray(host), np.uint64(a.data.ptr + a.nbytes))
    assert a[0] == 10 * 1024 + 2


def test_a_long_that_is_shorter_on_the_board_goes_only_if_it_fits(cp, launch, capsys):
    a, results = cp.zeros(1, np.int32), []
    for name, value in [("one_long", -3), ("one_long", 2**32), ("longs", cp.asarray([4, 5]))]:
        launch(name, value, a)
        results += a.tolist()
    assert (results, capsys.readouterr().err.count("32 bits on the board")) == ([-30 + 2, 40 + 1, 50 + 1], 2)


def test_a_variable_that_the_board_cannot_be_sent_keeps_a_kernel_here_once_it_changes(twin, cp, capsys):
    code = """namespace tables { __device__ int step = 3; }
        extern "C" __global__ void count(int* a) {
            static int sum;
            *a = (sum += *a) + tables::step;
        }"""
    kernel, a = cp.RawKernel(code, "count"), cp.zeros(1, np.int32)
    kernel((1,), (1,), (a,))
    assert (a.tolist(), twin.board_seconds > 0, capsys.readouterr().err) == ([3], True, "")
    labkit.benchmark(kernel, (1,), (1,), (a,))
    kernel((1,), (1,), (a,))
    assert (a.tolist(), "its variable sum changes" in capsys.readouterr().err) == ([12], True)


def test_work_in_a_non_blocking_stream_is_in_the_time(twin, cp, launch):
    a, times = cp.zeros(1, np.float32), []
    for stream in (cp.cuda.Stream.null, cp.cuda.Stream(non_blocking=True)):
        with stream:
            labkit.tic()
            launch("put<float>", a)
            times += [labkit.toc(quiet=True), labkit.benchmark(launch, "put<float>", a)]
        stream.synchronize()
    assert min(times[2:]) >= 0.99 * max(times[:2])


@pytest.mark.parametrize(("setting", "result"), [("off", 1), ("on", 2)])
def test_managed_memory_goes_only_where_it_is_allowed(cp, launch, monkeypatch, capsys, setting, result):
    monkeypatch.setenv("LABKIT_MANAGED", setting)
    launch("put<float>", a := cp.ndarray(1, np.float32, cp.cuda.malloc_managed(4)))
    assert (a.tolist(), "LABKIT_MANAGED is off" in capsys.readouterr().err) == ([result], setting == "off")


def test_a_kernel_that_the_boards_nvcc_refuses_says_why_and_spares_its_neighbour(twin, cp, capsys):
    code = """#ifdef __CUDACC_RTC__
        __device__ int too_new() { return 1; }
        #endif
        extern "C"
        __global__ void refused(int* a) { *a = too_new(); }
        extern "C" __global__ void fine(int* a) { *a += 2; }"""
    module, a = cp.RawModule(code=code), cp.zeros(1, np.int32)
    labkit.benchmark(module.get_function("refused"), (1,), (1,), (a,))
    assert (
        "modelled, since the board's nvcc says: kernel.cu(5): error: identifier \"too"
        in capsys.readouterr().err
    )
    module.get_function("fine")((1,), (1,), (a,))
    assert (a.tolist(), twin.board_seconds > 0, capsys.readouterr().err) == ([3], True, "")


def test_each_copy_on_a_tape_keeps_its_own_bytes(twin, cp):
    host, a = np.zeros(1, np.int32), cp.zeros(2, np.int32)
    with twin.recording() as tape:
        for index in range(2):
            host[0] = index + 1
            a[index : index + 1].set(host)
    a.fill(0)
    twin.mirror.sample(tape.contents, {When.TIMED: tape.steps}, "gpu", fetched=list(tape.contents))
    assert a.tolist() == [1, 2]


def test_numba_stays_here_and_says_so(twin, as_if_real, requests, capsys):
    from numba import cuda

    from labkit.kernels.hello import add

    time = labkit.benchmark(add[1, 4], *map(cuda.to_device, np.ones((3, 4), np.float32)))
    assert (str(time.origin), requests) == ("modelled for Jetson TX2", [])
    assert "this time is modelled, since it is a Numba kernel" in capsys.readouterr().err


def test_a_stand_ins_times_are_modelled(cp, launch):
    a = cp.zeros(1, np.float32)
    labkit.tic()
    launch("put<float>", a)
    times = [
        labkit.toc(quiet=True),
        *(labkit.benchmark(launch, "put<float>", a, clock=c) for c in ("gpu", "wall")),
    ]
    assert {str(time.origin) for time in times} == {"modelled for Jetson TX2"}


def test_python_that_is_not_in_a_time_is_spoken_of(cp, launch, capsys):
    labkit.benchmark(launch, "put<float>", cp.zeros(1, np.float32), clock="wall")
    assert "none of its Python or NumPy" in capsys.readouterr().err
    labkit.benchmark(np.ones, 4)
    assert 'pass clock="host"' in capsys.readouterr().err


def test_a_boards_times_are_measured_only_if_it_did_all_the_work(cp, launch, as_if_real, requests):
    a = cp.zeros(1, np.float32)
    time = labkit.benchmark(lambda: (a.fill(0), launch("put<float>", a)), runs=3)
    assert (str(time.origin), time.runs) == ("measured on your TX2", 3)
    assert [step.op for step in requests[-1] if step.when] == [*[Op.ASK_MODULE] * 2, Op.MEMSET, Op.ASK_MODULE]
    assert labkit.benchmark(lambda: (launch("put<float>", a), a.sum())).origin.kind == "modelled"
    for work, kind in [(lambda: None, "measured"), (a.sum, "modelled")]:
        labkit.tic()
        launch("put<float>", a)
        work()
        assert labkit.toc(quiet=True).origin.kind == kind


def test_the_links_thread_can_collect_an_array_during_a_launch(twin, cp, launch, monkeypatch):
    could_free, deliver = [], Job.deliver

    def deliver_after_a_finaliser(*arguments):
        could_free.append(twin.context.lock.acquire(timeout=2) and not twin.context.lock.release())
        deliver(*arguments)

    launch("put<float>", a := cp.zeros(1, np.float32))
    monkeypatch.setattr(Job, "deliver", deliver_after_a_finaliser)
    launch("put<float>", a)
    assert set(could_free) == {True}


def test_a_dropped_link_loses_nothing_and_the_next_launch_reconnects(twin, cp, launch, sshd):
    launch("step", a := cp.zeros(1, np.int32))
    twin.on_launch = lambda _: os.kill(twin.host.link._process.pid, signal.SIGKILL)
    with pytest.raises(RemoteError, match=r"link to tx2 dropped.*reconnects"):
        launch("step", a)
    twin.on_launch = None
    sshd.wait_until_none_left("tx2")
    assert a.tolist() == [2]
    launch("step", a)
    assert a.tolist() == [4]


@pytest.fixture
def measure(twin, monkeypatch):
    """An experiment at one small size."""
    monkeypatch.setattr(experiment, "_ceilings", lambda: timing.recorded("matvec").ceilings)

    def measure(name, size):
        small = timing.Experiment(**vars(catalogue.find(name, on_board=True)) | {"sizes": [size]})
        return experiment.run(name, small)

    yield measure
    assert twin.findings == []


def test_a_ladder_is_timed_beside_the_boards_cublas(twin, measure, as_if_real, monkeypatch, tmp_path):
    monkeypatch.setattr("labkit.timing.clocks._FEWEST_RUNS", 1)
    times = measure("matvec", 64)
    assert times.cases == [*timing.recorded("matvec").cases[:-1]]
    assert times.omissions == [
        'Left out "shuffles, in Numba": it is a Numba kernel, which a board cannot build.'
    ]
    caption = plots.ladder(times.only("a block a row", "cuBLAS sgemv", "shuffles, in Numba")).get_supxlabel()
    assert caption.startswith("Times measured on your TX2, 20")
    assert "Left out" in caption
    timing.save(times, tmp_path / "mine.json")
    assert (timing.load(tmp_path / "mine.json").left_out, twin.traces) == (times.left_out, [])


def test_the_boards_cublas_multiplies_in_c_order(cp):
    a, b = (np.random.default_rng(0).random(shape, np.float32) for shape in [(3, 5), (5, 4)])
    for right in (b, b[:, 0].copy()):
        inputs, out = (cp.asarray(a), cp.asarray(right)), cp.empty((a @ right).shape, np.float32)
        remote.result_of(lambda: np.matmul(*inputs, out=out), out)  # noqa: B023
        np.testing.assert_allclose(out.get(), a @ right, rtol=1e-5)


@pytest.mark.parametrize("name", ["transfers", "sharing_halve", "cpu_access", "stream_overlap"])
def test_each_kind_of_memory_is_timed(measure, as_if_real, monkeypatch, name):
    monkeypatch.setenv("LABKIT_MANAGED", "on")
    monkeypatch.setattr("labkit.timing.clocks._FEWEST_RUNS", 1)
    times = measure(name, 256)
    assert (times.cases, times.left_out) == (catalogue.find(name).labels, {})
    assert [str(origin) for origin in times.origins] == [
        "measured on your TX2" + "'s CPU" * (name == "cpu_access")
    ]


def test_what_the_board_cannot_time_is_a_recording_and_says_so(twin, measure, capsys):
    with pytest.raises(NotForBoard, match="no model of its CPU"):
        measure("cpu_access", 256)
    assert timing.results("contention").origins[0].kind == "recorded"
    assert "cannot time contention, so this is a recording" in capsys.readouterr().err


@given(st.integers(1, 6000), st.integers(0, 30_000), st.none() | st.integers(0, 30_000))
def test_only_bytes_that_repeat_go_unsent(period, size, flaw):
    data = np.resize(np.random.default_rng(period).integers(0, 256, period, np.uint8), size)
    if flaw is not None and flaw < size:
        data[flaw] ^= 1
    sent = mirror.period_of(data)
    assert np.array_equal(np.resize(data[:sent], size), data)
    assert flaw is not None or sent < 15_000
