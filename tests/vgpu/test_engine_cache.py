import errno
import os
import runpy
import subprocess
import sys

import pytest
from numba.core import caching, config

from labkit.vgpu.engine import entry
from labkit.vgpu.engine_cache import compile_once


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", "")
    (source := tmp_path / "small.py").write_text("def double(x):\n    return 2 * x\n")
    return lambda: compile_once(runpy.run_path(str(source), run_name=__name__)["double"], "int64(int64)")


def test_only_the_first_start_builds_and_says_so(build, capsys):
    assert (build()(2), "building" in capsys.readouterr().err) == (4, True)
    assert (build()(3), capsys.readouterr().err) == (6, "")


def test_a_user_starts_from_the_installations_cache(build, capsys, tmp_path, monkeypatch):
    build()
    capsys.readouterr()
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "home"))
    double = build()
    assert (double(2), "home" in double.stats.cache_path, capsys.readouterr().err) == (4, True, "")


def test_a_full_disk_costs_only_the_cache(build, capsys, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(caching.IndexDataCacheFile, "_save_data", fail)
    assert (build()(2), "No space left" in capsys.readouterr().err) == (4, True)


def test_having_nowhere_to_write_costs_only_the_cache(build, capsys, monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert (build()(2), "NUMBA_CACHE_DIR" in capsys.readouterr().err) == (4, True)


def test_a_second_process_compiles_nothing_of_the_engine():
    entry.load()
    code = "from labkit.vgpu.engine import entry; print(entry.load().stats.cache_misses)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "Counter()\n"
