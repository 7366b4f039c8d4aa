"""What `core` holds must reach another process whole, and bring nothing of the engine with it."""

import dataclasses
import pickle
import subprocess
import sys
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from numba import cuda

import labkit
from labkit import boards
from labkit.core.arrays import Array
from labkit.core.findings import Location
from labkit.core.image import IndexCheck, KernelImage, line_table
from labkit.core.launch_spec import LaunchSpec
from labkit.core.registers import RegisterCount

ECHO = """
import pickle, sys
value = pickle.load(sys.stdin.buffer)
packages = {".".join(name.split(".")[:2]) for name in sys.modules if name.startswith(("labkit.", "numba"))}
pickle.dump((eval(sys.argv[1]), packages), sys.stdout.buffer)
"""
PTX = """
.file 1 "k.py"
.file 2 "library.py"
.loc 1 4 0
.loc 2 9 1, function_name $L__info_string0, inlined_at 1 5 2
.loc 1 0 0
"""


def elsewhere(value, expression="value"):
    """What a fresh process makes of a value, which it must be able to load with `core` alone."""
    answer = subprocess.check_output([sys.executable, "-c", ECHO, expression], input=pickle.dumps(value))
    result, packages = pickle.loads(answer)
    assert packages <= {"labkit.advice", "labkit._support", "labkit.boards", "labkit.core"}
    return result


def users_line(file, line):
    return Location(file, line, f"text {line}") if file == "k.py" else None


@pytest.fixture
def image():
    check = IndexCheck("a", 0, 1, "load", "k.py", 7)
    return KernelImage(
        (PTX,),
        "_Z1k",
        "k",
        source=(Location("k.py", 3, "def k(a):"),),
        line_table=line_table([PTX], users_line, [check]),
        index_checks={0: check},
        declared_arrays={"tile": Array("tile", "shared", 0, (4, 4), 4)},
    )


def test_a_line_table_holds_the_users_lines_and_no_librarys(image):
    assert {file: list(lines) for file, lines in image.line_table.items()} == {"k.py": [4, 5, 7]}
    assert image.location([("library.py", 9), ("k.py", 5)]).text == "text 5"
    assert image.location([("library.py", 9)]).text == "def k(a):"


def test_what_to_launch_reaches_another_process(image):
    array = Array("a", "global", 2**49, (8,), 4, (4,))
    spec = LaunchSpec((2, 1, 1), (32, 1, 1), [b"12345678"], boards.get("t4"), arrays=[array], seed=(1, 2))
    assert elsewhere((image, spec)) == (image, spec)


def test_an_image_is_json_too(image):
    image = replace(image, registers=24)
    assert msgspec.json.decode(msgspec.json.encode(image), type=KernelImage) == image


def test_what_happened_reaches_another_process(gpu):
    @cuda.jit
    def shift(a):
        i = cuda.grid(1)
        a[i] = a[i + 1]

    shift[2, 32](cuda.to_device(np.arange(64.0)))
    trace = labkit.trace(shift, 2, 32, np.arange(64.0))
    summary = """[
        (trace.counters, trace.lines, trace.traffic, trace.findings, trace.steps, trace.board, log)
        + tuple((r.kind, r.location, r.array, r.addresses.tolist(), r.cost) for r in trace.requests)
        for trace, log in [value]
    ][0]"""
    assert elsewhere((trace, gpu.log), summary) == eval(summary, {"value": (trace, gpu.log)})
    assert {finding.kind for finding in trace.findings} == {"out-of-bounds", "race"}
    assert (len(trace.requests), [item.kind for item in gpu.log]) == (4, ["copy", "launch"])


def test_registers_are_counted_once_and_only_when_read_or_sent():
    asked = []
    count = RegisterCount(lambda: asked.append(1) or 40)
    assert not asked
    assert (pickle.loads(pickle.dumps(count)).get(), count.get(), len(asked)) == (40, 40, 1)


def test_a_launch_does_not_ask_the_assembler(run_c, monkeypatch):
    from cuda.bindings import nvjitlink

    monkeypatch.setattr(nvjitlink, "create", lambda *_: pytest.fail("The assembler was asked."))
    trace = run_c("int* a", "a[threadIdx.x] = 12345;", 1, 32, np.zeros(32, "i4"))
    assert trace.totals["global_store_requests"] == 1


def test_a_count_that_fails_still_travels_and_says_why():
    def refuse():
        raise ValueError("too much shared memory")

    with pytest.raises(RuntimeError, match="too much shared memory"):
        pickle.loads(pickle.dumps(RegisterCount(refuse))).get()


def test_a_report_leaves_out_registers_that_cannot_be_counted(run_c):
    trace, asked = run_c("int* a", "a[threadIdx.x] = 1;", 1, 32, np.zeros(32, "i4")), []
    refused = dataclasses.replace(trace, register_count=RegisterCount(lambda: asked.append(1) or 1 // 0))
    counters = dict(trace.as_json()["counters"])
    assert counters.pop("registers_per_thread") > 0
    assert (refused.as_json()["counters"], refused.as_json()["counters"], asked) == (counters, counters, [1])
