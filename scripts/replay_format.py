"""A recording on disk, and the differences between two entries. It knows none of labkit's classes.

FOLDER/SOURCE.jsonl.gz    a header, then a line for each launch, operation and finding, in order
FOLDER/blobs/DIGEST       an allocation's bytes, a memory's layout or a kernel's description, stored once
"""

from __future__ import annotations

import gzip
import hashlib
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

FORMAT = 2
_SUFFIX = ".jsonl.gz"
_LONGEST_VALUE = 200

Entry = dict[str, Any]


def digest(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def words(data: Any) -> np.ndarray:
    return np.frombuffer(data, np.int64, len(data) // 8)


class Recording:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, data: Any) -> str:
        """Store bytes, and return the name under which `get` finds them."""
        path = self.folder / "blobs" / digest(data)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(zlib.compress(data, 1))
        return path.name

    def get(self, name: str) -> bytes:
        return zlib.decompress((self.folder / "blobs" / name).read_bytes())

    def sources(self) -> list[str]:
        return sorted(path.name.removesuffix(_SUFFIX) for path in self.folder.glob(f"*{_SUFFIX}"))

    def write(self, source: str, lines: list[str]) -> None:
        text = "\n".join([json.dumps({"format": FORMAT}), *lines])
        (self.folder / f"{source}{_SUFFIX}").write_bytes(gzip.compress(text.encode(), 1))

    def read(self, source: str) -> list[Entry]:
        path = self.folder / f"{source}{_SUFFIX}"
        header, *entries = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
        if header["format"] != FORMAT:
            raise click.ClickException(f"{path} has format {header['format']}, and this tool reads {FORMAT}.")
        return entries


def differences(before: Any, after: Any, path: str = "") -> Iterator[str]:
    """A line for each place where two JSON values differ."""
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            yield from differences(
                before.get(name, "(absent)"), after.get(name, "(absent)"), f"{path}.{name}"
            )
    elif isinstance(before, list) and isinstance(after, list):
        if len(before) != len(after):
            yield f"{path.lstrip('.')}: {len(before)} items -> {len(after)}"
        for index, pair in enumerate(zip(before, after, strict=False)):
            yield from differences(*pair, f"{path}[{index}]")
    else:
        yield f"{path.lstrip('.')}: {before!r:.{_LONGEST_VALUE}} -> {after!r:.{_LONGEST_VALUE}}"
