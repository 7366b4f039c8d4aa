"""`labkit handout`: the student's version of an instructor's own lab."""

from __future__ import annotations

from pathlib import Path

import click

from labkit.grading.errors import GradingError


@click.command("handout")
@click.argument("exercises", metavar="LAB.py", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="For the students' files.",
)
def command(exercises: Path, out: Path) -> None:
    """Make the student's version of your own lab.

    LAB.py defines the exercises, and LAB.ipynb beside it solves them. Nothing is written unless the grader
    gives the solution every point, and the student's version none.
    """
    from labkit.grading import handout

    try:
        paths = handout.make(exercises, out)
    except GradingError as error:
        raise click.ClickException(str(error)) from error
    click.echo("The solution earns every point, and the student's version none.")
    click.echo(f"Give students {paths[0]} and {paths[1]}.")
