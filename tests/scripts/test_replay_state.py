"""A recording holds all that decides what a launch does."""

import dataclasses
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from labkit.core.arrays import Array
from labkit.core.findings import Finding
from labkit.core.image import KernelImage
from labkit.core.launch_spec import LaunchSpec
from labkit.vgpu.host import loader

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, program = tmp_path_factory.mktemp("recording"), Path(__file__).with_name("stateful_launches.py")
    command = [sys.executable, ROOT / "scripts/replay.py", "record", folder, program]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    return folder


@pytest.fixture
def recording(folder, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module("replay_format").Recording(folder)


def launches(recording, name):
    (source,) = recording.sources()
    return [item for item in recording.read(source) if item["entry"] == "launch" and item["name"] == name]


@pytest.mark.parametrize(
    ("name", "sign"),
    [
        ("unreached", "l2_load_hit_sectors"),
        ("view", "out-of-bounds"),
        ("generated", "CuPy guards only its own index"),
        ("memory_limit", "race"),
        ("destroyed_texture", "has been destroyed"),
        ("live_texture", '"texture_requests": 1'),
        ("heap_fill", '"limit": 33554432'),
        ("heap_use", "which was freed"),
    ],
)
def test_a_launch_replays_with_the_state_that_it_had(recording, monkeypatch, name, sign):
    # As on a small computer, where the launch's own limit counts.
    monkeypatch.setattr(loader, "_working_memory", lambda: 2**20)
    player, entries = importlib.import_module("replay_engine").Player(recording), launches(recording, name)
    for entry in entries:
        assert json.loads(json.dumps(player.play(entry))) == entry["outcome"]
    assert sign in json.dumps(entries[0]["outcome"])


def test_a_new_slab_of_the_heap_takes_the_number_that_it_did(recording):
    before, after = launches(recording, "heap_fill")
    memory = importlib.import_module("replay_memory").Reach.restored(before, recording).memory
    slab, _ = after["heap"]["pools"][0]["slabs"][0]
    number, count = after["placement"]["reached"][slab][0], len(memory.allocations)
    assert memory.allocate(1).number == number < count


def test_no_field_is_left_out(recording):
    (entry,) = launches(recording, "view")
    kernel = json.loads(recording.get(entry["kernel"]))
    stored = {
        LaunchSpec: {*entry, *entry["options"]},
        Array: {*entry["arrays"][0][0], "address"},
        Finding: {*entry["outcome"]["findings"][0]},
        # Only a remote board builds from the source.
        KernelImage: {*kernel, "cuda_source"},
    }
    for kind, names in stored.items():
        assert {field.name for field in dataclasses.fields(kind)} <= names, kind
