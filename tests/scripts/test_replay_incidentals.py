"""Two recordings differ in what matters, and in nothing else."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("recording") for _ in range(2)]
    for number, folder in enumerate(folders):
        program = Path(__file__).with_name("incidental_launches.py")
        variables = {"PYTHONPATH": str(ROOT), "RUN": str(number)}
        command = [sys.executable, ROOT / "scripts/replay.py", "record", folder, program]
        subprocess.run(command, check=True, env=os.environ | variables)
    return folders


@pytest.fixture
def differing(folders, monkeypatch):
    """The fields in which the two launches of a kernel differ."""
    monkeypatch.syspath_prepend(ROOT / "scripts")
    stored, incidentals = map(importlib.import_module, ("replay_format", "replay_incidentals"))

    def fields(name, change=lambda entry, recording: None):
        sides = [
            (entry, recording)
            for recording in map(stored.Recording, folders)
            for entry in recording.read("scripts-incidental_launches")
            if entry["entry"] == "launch" and entry["name"] == name
        ]
        change(*sides[1])
        before, after = (incidentals.comparable(*side) for side in sides)
        return [line.split(":")[0] for line in stored.differences(before, after)]

    return fields


@pytest.mark.parametrize(
    "name",
    [
        "unseeded",
        "device_pointers",
        "host_pointers",
        "empty_struct",
        "overwritten",
        "temporary",
        "index_checks",
        "local_array",
        "linked",
    ],
)
def test_what_is_incidental_makes_no_difference(differing, name):
    assert differing(name) == []


def test_neither_do_the_order_of_the_line_table_and_the_memory_limit(differing):
    def change(entry, recording):
        kernel = json.loads(recording.get(entry["kernel"]))
        assert len(kernel["line_table"]) > 1
        kernel["line_table"].reverse()
        entry["kernel"] = recording.put(json.dumps(kernel).encode())
        entry["options"]["memory_limit"] += 256

    assert differing("linked", change) == []


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("other_target", ["memory[0].data", "outcome.memory[0].data"]),
        ("beside_host_pointers", ["memory[0].data", "outcome.memory[0].data"]),
        ("spared", ["outcome.memory[0].data"]),
        ("loaded", ["memory[0].data"]),
        ("full_struct", ["parameters[0][0]"]),
    ],
)
def test_a_change_next_to_it_still_shows(differing, name, fields):
    assert differing(name) == fields
