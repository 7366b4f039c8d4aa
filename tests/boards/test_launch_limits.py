import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit import boards
from labkit.boards.residency import most_registers

ONE = (1, 1, 1)
KIB = 1024


@pytest.mark.parametrize(
    ("name", "grid", "block", "registers", "shared", "opted_in", "limit", "words"),
    [
        ("t4", (0, 1, 1), ONE, 16, 0, None, "grid", "0 blocks along x"),
        ("t4", (1, -2, 1), ONE, 16, 0, None, "grid", "-2 blocks along y"),
        ("t4", (1, 65536, 1), ONE, 16, 0, None, "grid", "allows 65,535"),
        ("t4", (2**31, 1, 1), ONE, 16, 0, None, "grid", "along x"),
        ("t4", ONE, (-4, -4, 1), 16, 0, None, "block", "-4 threads along x"),
        ("t4", ONE, (64, 32, 1), 16, 0, None, "block", "64 x 32 = 2,048"),
        ("t4", ONE, (1, 1, 65), 16, 0, None, "block", "along z"),
        ("t4", ONE, ONE, 16, -1, None, "shared", "negative"),
        ("t4", ONE, ONE, 16, 48 * KIB + 1, None, "shared", "opts in"),
        ("t4", ONE, ONE, 16, 60 * KIB, 50 * KIB, "shared", "limit is 51,200"),
        ("t4", ONE, ONE, 16, 65 * KIB, 99 * KIB, "shared", "65,536 at most"),
        ("tx2", ONE, (32, 32, 1), 33, 0, None, "registers", "Jetson TX2 allows 32"),
        ("h200", ONE, (1024, 1, 1), 65, 0, None, "registers", "allows 64"),
        ("h200", ONE, ONE, 300, 0, None, "registers", "allows 255"),
    ],
)
def test_each_limit_is_named(name, grid, block, registers, shared, opted_in, limit, words):
    refusal = boards.refusal(boards.get(name), grid, block, registers, shared, opted_in)
    assert refusal.limit == limit
    assert words in refusal.message


def test_a_launch_exactly_at_every_limit_is_accepted():
    assert boards.refusal(boards.get("tx2"), (2**31 - 1, 65535, 65535), (4, 4, 64), 32, 48 * KIB) is None
    assert boards.refusal(boards.get("h200"), ONE, (1024, 1, 1), 64, 227 * KIB, 227 * KIB) is None


def test_the_register_fix_gives_both_ways_out():
    fix = boards.refusal(boards.get("tx2"), ONE, (1024, 1, 1), 33, 0).fix
    assert "768 threads" in fix
    assert "max_registers=32" in fix


@given(st.sampled_from(boards.NAMES), st.integers(1, 1024))
def test_the_suggested_register_cap_is_the_highest_that_launches(name, threads):
    board = boards.get(name)
    cap = most_registers(board, threads)
    assert boards.refusal(board, ONE, (threads, 1, 1), cap, 0) is None
    assert boards.refusal(board, ONE, (threads, 1, 1), cap + 1, 0).limit == "registers"


@given(st.sampled_from(boards.NAMES), st.integers(1, 1100), st.integers(0, 260), st.integers(0, 230 * KIB))
def test_a_launch_is_refused_exactly_when_no_block_fits(name, threads, registers, shared):
    board = boards.get(name)
    refused = boards.refusal(board, ONE, (threads, 1, 1), registers, shared, board.shared_per_block_optin)
    fitting = boards.occupancy(board, threads, registers, shared).blocks_per_multiprocessor
    assert (refused is not None) == (fitting == 0)
