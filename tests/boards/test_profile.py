import dataclasses
import pickle
import subprocess
import sys

import pytest

from labkit import boards


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'tx3'.*tk1, nano, tx2, xavier-nx, .*h200"):
        boards.get("tx3")


def test_names_ignore_case_and_padding():
    assert boards.get(" TX2 ") is boards.get("tx2")


@pytest.mark.parametrize(
    ("name", "cores"),
    [("tk1", 192), ("nano", 128), ("tx2", 256), ("agx-xavier", 512), ("agx-orin", 2048), ("rtx4090", 16384)],
)
def test_core_counts_match_the_data_sheets(name, cores):
    board = boards.get(name)
    assert board.multiprocessors * board.cores_per_multiprocessor == cores


@pytest.mark.parametrize("name", boards.NAMES)
def test_a_profile_agrees_with_itself(name):
    board = boards.get(name)
    assert set(board.caching) == {"device", "pageable", "pinned", "registered", "managed"}
    assert board.can_register_host == (board.caching["registered"].gpu != "unsupported")
    assert board.integrated == (board.link_gb_s is None)
    assert board.shared_per_block <= board.shared_per_block_optin
    assert board.shared_per_block_optin + board.shared_reserved_per_block <= board.shared_per_multiprocessor
    assert board.sources
    assert set(board.unverified) <= {field.name for field in dataclasses.fields(board)}
    assert {board: name}[pickle.loads(pickle.dumps(board))] == name


def test_thor_is_the_only_jetson_with_concurrent_managed_access():
    jetsons = [board for board in map(boards.get, boards.NAMES) if board.integrated]
    assert [board.name for board in jetsons if board.concurrent_managed_access] == ["thor"]


def test_the_package_is_light_to_import():
    code = "import sys, labkit.boards; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
