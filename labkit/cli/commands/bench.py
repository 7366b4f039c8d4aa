"""`labkit bench`: labkit's kernels beside NVIDIA's libraries, and recordings of experiments."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

import click
from rich.console import Console
from rich.progress import Progress

from labkit._support.files import write_atomically
from labkit.cli.options import on_option
from labkit.timing import Timings, catalogue, files, machine
from labkit.timing.units import duration, table


@click.command(name="bench")
@click.argument("names", nargs=-1, metavar="[EXPERIMENT]...")
@click.option(
    "--json",
    "json_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the table's rows to this file.",
)
@click.option(
    "--record",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Measure the named experiments, or all, and save a recording of each in this folder.",
)
@click.option("--list", "list_only", is_flag=True, help="List the experiments.")
@on_option
def command(names: tuple[str, ...], json_file: Path | None, folder: Path | None, list_only: bool) -> None:
    """Time labkit's kernels beside cuBLAS, CUB and CuPy.

    With no GPU, this shows the times recorded on a real card. Name experiments to see their times instead.
    """
    known = catalogue.names()
    if unknown := [name for name in names if name not in known]:
        raise click.UsageError(f"There is no experiment {unknown[0]!r}. There are: {', '.join(known)}.")
    if json_file and (names or folder or list_only):
        raise click.UsageError("--json writes the main table alone. To save experiments, use --record.")
    try:
        if list_only:
            for name in known:
                click.echo(f"{name:{max(map(len, known))}}  {catalogue.find(name).title}")
        elif folder:
            _record(list(names) or known, folder)
        elif names:
            click.echo("\n\n".join(repr(_measure_or_recall(name)) for name in names))
        else:
            _compare(json_file)
    except (OSError, MemoryError, RuntimeError) as error:
        raise click.ClickException(str(error)) from error


def _require_writable(folder: Path) -> None:
    """Fail before the measuring, not after it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise click.ClickException(f"Cannot write in {folder}: {error.strerror}.") from error


def _measure_or_recall(name: str) -> Timings:
    if not machine.can_measure():
        return catalogue.recalled(name)
    experiment = catalogue.find(name)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(name, total=len(experiment.labels) * len(experiment.sizes))
        return catalogue.measured_or_recalled(name, quick=False, on_step=lambda: progress.advance(task))


def _record(names: list[str], folder: Path) -> None:
    if not machine.can_measure() or ((twin := machine.twin()) and twin.is_stand_in):
        raise click.ClickException(
            "Recording needs a real GPU, and none is in use. `labkit doctor` says why."
        )
    _require_writable(folder)
    failed = []
    for name in names:
        try:
            timings = _measure_or_recall(name)
        except (ImportError, MemoryError, RuntimeError) as error:
            click.echo(f"{name}: {error}", err=True)
            failed.append(name)
        else:
            if timings.origins[0].kind != "measured":
                failed.append(name)
                continue
            files.save(timings, folder / f"{name}.json")
            click.echo(f"{folder / name}.json: {len(timings.measurements)} times {timings.origins[0]}")
    if failed:
        raise click.ClickException(f"Not recorded: {', '.join(failed)}.")


def _compare(json_file: Path | None) -> None:
    from labkit.timing.experiments import peers

    if json_file:
        _require_writable(json_file.parent)
    timings = _measure_or_recall("peers")
    rows = peers.rows(timings)
    lines = [["case", "work", "peer", "labkit", "rate", "peer's", "ratio"]]
    for row, (ours, _) in zip(rows, peers.pairs(timings), strict=True):
        times = duration(row["seconds"]), timings.rate_of(ours) or "", duration(row["peer_seconds"])
        lines.append([row["case"], row["work"], row["peer"], *times, f"{row['ratio']:.2f}x"])
    click.echo(table(lines, words=3))
    click.echo(f"Times {timings.origins[0]}, {timings.date}. Above 1x, labkit is faster.")
    for sentence in timings.omissions:
        click.echo(sentence)
    if json_file:
        write_atomically(json_file, json.dumps(rows, indent=2).encode() + b"\n")
