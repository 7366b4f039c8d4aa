import itertools
import json
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from labkit import boards


@pytest.mark.parametrize(
    ("name", "threads", "registers", "shared", "expected"),
    [
        ("tx2", 256, 32, 0, (8, 64, 1.0, "threads")),
        ("tx2", 256, 33, 0, (6, 48, 0.75, "registers")),
        ("tx2", 1024, 33, 0, (0, 0, 0.0, "registers")),
        ("tx2", 33, 16, 0, (32, 64, 1.0, "threads")),
        ("t4", 32, 16, 0, (16, 16, 0.5, "blocks")),
        ("t4", 128, 16, 16 * 1024, (4, 16, 0.5, "shared")),
        # The driver's own KiB a block makes a quarter of the memory too much for four blocks.
        ("rtx4090", 128, 16, 25 * 1024, (3, 12, 0.25, "shared")),
        ("h200", 2048, 16, 0, (0, 0, 0.0, "threads")),
    ],
)
def test_worked_examples(name, threads, registers, shared, expected):
    assert boards.occupancy(boards.get(name), threads, registers, shared) == boards.Occupancy(*expected)


def test_bad_counts_are_named():
    board = boards.get("t4")
    with pytest.raises(ValueError, match="threads_per_block must be at least 1"):
        boards.occupancy(board, 0, 16)
    with pytest.raises(TypeError, match=r"threads_per_block must be a whole number, not \(16, 16\)"):
        boards.occupancy(board, (16, 16), 16)


HEADER = next(Path(sysconfig.get_path("purelib")).glob("nvidia/cu13/include/cuda_occupancy.h"), None)
NVIDIAS_CALCULATOR = r"""
#include <iostream>
#include <cuda_occupancy.h>
int main() {
    cudaOccDeviceProp p; cudaOccFuncAttributes f; cudaOccDeviceState state; cudaOccResult result;
    int threads; size_t shared;
    p.warpSize = 32; p.numSms = 1; p.maxThreadsPerBlock = f.maxThreadsPerBlock = 1024;
    f.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    while (std::cin >> p.computeMajor >> p.computeMinor >> p.maxThreadsPerMultiprocessor >> p.regsPerBlock
           >> p.regsPerMultiprocessor >> p.sharedMemPerBlock >> p.sharedMemPerBlockOptin
           >> p.sharedMemPerMultiprocessor >> p.reservedSharedMemPerBlock >> threads >> f.numRegs >> shared) {
        f.maxDynamicSharedSizeBytes = p.sharedMemPerBlockOptin;
        if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &p, &f, &state, threads, shared)) return 1;
        std::cout << result.activeBlocksPerMultiprocessor << " ";
    }
}
"""


@pytest.mark.skipif(not (HEADER and shutil.which("g++")), reason="needs g++ and CUDA 13's headers")
def test_every_board_agrees_with_nvidias_calculator(tmp_path):
    (tmp_path / "main.cpp").write_text(NVIDIAS_CALCULATOR)
    subprocess.run(["g++", "-I", HEADER.parent, "main.cpp", "-o", "calculator"], cwd=tmp_path, check=True)
    questions, ours = [], []
    for board in map(boards.get, boards.NAMES):
        limits = (
            *board.compute_capability,
            board.max_threads_per_multiprocessor,
            board.registers_per_block,
            board.registers_per_multiprocessor,
            board.shared_per_block,
            board.shared_per_block_optin,
            board.shared_per_multiprocessor,
            board.shared_reserved_per_block,
        )
        most = board.shared_per_block_optin
        for launch in itertools.product(
            (1, 32, 33, 96, 160, 256, 416, 769, 1024, 1025),
            (0, 16, 32, 33, 41, 64, 65, 130, 255),
            (0, 1, 3200, 6273, 16384, 49152, 49153, most, most + 1),
        ):
            questions.append(" ".join(map(str, limits + launch)))
            ours.append(boards.occupancy(board, *launch).blocks_per_multiprocessor)
    theirs = subprocess.check_output([tmp_path / "calculator"], input="\n".join(questions), text=True)
    assert ours == list(map(int, theirs.split()))


@pytest.mark.parametrize("name", ["h100", "h200"])
def test_a_card_agrees_with_its_driver(name):
    card, board = json.loads(Path(__file__).with_name(f"{name}_occupancy.json").read_text()), boards.get(name)
    for row in card["occupancy"]:
        fits = (
            boards.occupancy(board, row["threads"], row["registers"], size) for size in card["shared_sizes"]
        )
        assert [fit.blocks_per_multiprocessor for fit in fits] == row["blocks"], row
    attributes = card["attributes"]
    assert (board.multiprocessors, board.l2_bytes, 1000 * board.clock_mhz) == (
        attributes["MultiProcessorCount"],
        attributes["L2CacheSize"],
        attributes["ClockRate"],
    )
    assert board.memory_bytes == pytest.approx(card["memory_bytes"], rel=1e-5)
    bytes_a_second = 2000 * attributes["MemoryClockRate"] * attributes["GlobalMemoryBusWidth"] / 8
    assert 1e9 * board.bandwidth_gb_s == pytest.approx(bytes_a_second, rel=0.01)
