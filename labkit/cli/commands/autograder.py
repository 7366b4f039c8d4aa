"""`labkit autograder`: a zip for Gradescope."""

from __future__ import annotations

from pathlib import Path

import click

from labkit.cli.options import without_option
from labkit.grading.errors import GradingError
from labkit.grading.limits import Limits


@click.command("autograder")
@click.option("--lab", required=True, help="A lab's number, such as 02, or your own file of exercises.")
@without_option
@click.option(
    "--out",
    default="autograder.zip",
    show_default=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The zip.",
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 600),
    default=Limits.seconds,
    show_default=True,
    help="Seconds of processor time for each statement and each check.",
)
@click.option(
    "--partial-credit",
    metavar="FRACTION",
    type=click.FloatRange(0, 1),
    default=0,
    help="The share of its points that a right answer earns when it misses a budget.",
)
def command(lab: str, without: tuple[str, ...], out: Path, timeout: int, partial_credit: float) -> None:
    """Build a Gradescope autograder for a lab."""
    from labkit.grading import assignment, gradescope, results
    from labkit.grading.marking import template

    try:
        chosen = assignment.find(lab).without(without)
        template.read(chosen)
        results.write_whole(out, gradescope.build(chosen, Limits(timeout), partial_credit))
    except GradingError as error:
        raise click.ClickException(str(error)) from error
    points = sum(exercise.points for exercise in chosen.exercises)
    click.echo(
        f"Wrote {out}. In Gradescope, give it {points} points, Ubuntu 22.04 or later, and at least 2 GB."
    )
