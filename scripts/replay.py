"""Record launches, and prove that a change leaves them as they were. docs/engine.md shows how."""

from __future__ import annotations

import fnmatch
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
from replay_format import Entry, Recording, differences
from replay_incidentals import comparable

ROOT = Path(__file__).resolve().parents[1]
_SOURCES = (
    "notebooks/*.ipynb",
    "solutions/*.ipynb",
    "tests/programs/mistakes",
    "tests/programs/hardware/*_kernels.py",
)
_MOST_LINES, _MOST_ENTRIES = 6, 3
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_only = click.option("--only", multiple=True, help="Take only sources whose names match, as in '*atomics*'.")


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("folder", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.argument("sources", nargs=-1, type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--course", type=_FOLDER, default=ROOT, help="The checkout whose lessons and programs to run.")
def record(folder: Path, sources: tuple[Path, ...], course: Path) -> None:
    """Run notebooks, programs, folders of programs or test files, and record their launches in FOLDER.

    With no SOURCES: the lessons, the solutions and the test programs.
    """
    if folder.is_relative_to(ROOT):
        raise click.UsageError("A recording is large. Choose a folder outside the repository.")
    course = course.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LABKIT_")}
    environment |= {"LABKIT_BACKEND": "virtual", "MPLBACKEND": "agg", "PYTHONHASHSEED": "0"}
    failed = False
    for source in sources or [path for pattern in _SOURCES for path in sorted(course.glob(pattern))]:
        name = f"{source.parent.name}-{source.stem}"
        command: list[str | Path] = [
            sys.executable,
            Path(__file__).with_name("replay_sources.py"),
            folder,
            name,
            source,
            course,
        ]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        if result.returncode:
            failed = True
            click.echo(f"{name}: failed with status {result.returncode}")
            click.echo(result.stdout[-2000:] + result.stderr[-2000:])
        else:
            click.echo(f"{name}: {_count_launches(Recording(folder).read(name)):,} launches")
    sys.exit(failed)


@main.command()
@click.argument("folder", type=_FOLDER)
@_only
def check(folder: Path, only: tuple[str, ...]) -> None:
    """Run FOLDER's launches again on this checkout's engine, with no compiler, and report what differs."""
    from replay_engine import Player

    recording = Recording(folder)

    def replayed(source: str) -> Iterator[tuple[Entry, Iterator[str]]]:
        player = Player(recording)
        for entry in recording.read(source):
            if entry["entry"] == "launch":
                yield entry, differences(entry["outcome"], json.loads(json.dumps(player.play(entry))))

    _conclude([_report(source, replayed(source)) for source in _chosen(recording.sources(), only)])


@main.command()
@click.argument("before", type=_FOLDER)
@click.argument("after", type=_FOLDER)
@_only
def compare(before: Path, after: Path, only: tuple[str, ...]) -> None:
    """Report what differs between two recordings: kernels, arguments, outcomes, operations and findings."""
    old, new = Recording(before), Recording(after)

    def paired(source: str) -> Iterator[tuple[Entry, Iterator[str]]]:
        if source not in old.sources() or source not in new.sources():
            yield {"entry": "source"}, iter(["only one of the recordings has it"])
            return
        # Each kind is paired on its own, so that one extra operation does not misalign every launch.
        for kind in ("launch", "operation", "finding"):
            sides = (
                [comparable(entry, side) for entry in side.read(source) if entry["entry"] == kind]
                for side in (old, new)
            )
            for first, second in itertools.zip_longest(*sides):
                yield first or second, differences(first, second)

    sources = _chosen(sorted({*old.sources(), *new.sources()}), only)
    _conclude([_report(source, paired(source)) for source in sources])


def _chosen(sources: list[str], patterns: tuple[str, ...]) -> list[str]:
    return [name for name in sources if any(fnmatch.fnmatch(name, pattern) for pattern in patterns or "*")]


def _count_launches(entries: list[Entry]) -> int:
    return sum(entry["entry"] == "launch" for entry in entries)


def _report(source: str, results: Iterable[tuple[Entry, Iterator[str]]]) -> tuple[int, int]:
    """Print the first differences. Returns the number of launches, and of entries that differ."""
    seen, differing = [], 0
    for entry, lines in results:
        seen.append(entry)
        shown = list(itertools.islice(lines, _MOST_LINES))
        differing += bool(shown)
        if shown and differing <= _MOST_ENTRIES:
            number = sum(other["entry"] == entry["entry"] for other in seen)
            click.echo("\n    ".join([f"  {entry['entry']} {number} {entry.get('name', '')}", *shown]))
    launches = _count_launches(seen)
    click.echo(
        f"{source}: {launches:,} launches, {f'{differing:,} entries differ' if differing else 'equal'}"
    )
    return launches, differing


def _conclude(counts: list[tuple[int, int]]) -> None:
    launches, differing = sum(count for count, _ in counts), sum(count for _, count in counts)
    if differing:
        raise click.ClickException(f"{differing:,} entries differ.")
    if not launches:
        raise click.ClickException("There is no launch to compare.")
    click.echo(f"All {launches:,} launches are equal.")


if __name__ == "__main__":
    main()
