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
