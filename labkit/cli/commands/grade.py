"""`labkit grade`: from an LMS download to the gradebook."""

from __future__ import annotations

import math
import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from labkit.cli.options import without_option
from labkit.grading.errors import GradingError
from labkit.grading.limits import MB, Limits

if TYPE_CHECKING:
    from labkit.grading.reports.summary import Summary

_MOST_LINES = 20


@click.command("grade")
@click.argument("submissions", type=click.Path(exists=True, path_type=Path))
@click.option("--lab", required=True, help="A lab's number, such as 02, or your own file of exercises.")
@without_option
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="For the results.",
)
@click.option(
    "--gradebook",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Your gradebook from Canvas, Blackboard or Brightspace, or Moodle's grading worksheet. "
    "It is filled in as DIR/gradebook.csv.",
)
@click.option("--column", help="The gradebook's column for this lab.  [default: found by its title]")
@click.option(
    "--no-scale", is_flag=True, help="Enter the lab's points as they are, whatever the column's maximum."
)
@click.option(
    "--out-of",
    metavar="POINTS",
    type=click.FloatRange(0, 10**9, min_open=True),
    help="What a full mark is in the gradebook.  [default: the column's maximum]",
)
@click.option(
    "--roster",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Says whose each submission is: a CSV file with the columns submission and student, "
    "or GitHub Classroom's roster or grades.",
)
@click.option(
    "--partial-credit",
    metavar="FRACTION",
    type=click.FloatRange(0, 1),
    help="The share of its points that a right answer earns when it misses a budget.  "
    "[default: none, or as kept in DIR]",
)
@click.option(
    "--seed", type=click.IntRange(0, 2**62), help="Decides the inputs.  [default: random, and kept in DIR]"
)
@click.option("--jobs", type=click.IntRange(1, 1024), help="Submissions at once.  [default: one a core]")
@click.option("--scheduler", metavar="ADDRESS", help="Grade on this Dask cluster.")
@click.option(
    "--timeout",
    type=click.IntRange(1, 86_400),
    default=Limits.seconds,
    show_default=True,
    help="Seconds of processor time for each statement and each check.",
)
@click.option(
    "--memory",
    type=click.IntRange(1024, 2**20),
    default=Limits.memory_bytes // MB,
    show_default=True,
    help="Megabytes for each submission.",
)
@click.option(
    "--isolation",
    type=click.Choice(["auto", "bubblewrap", "none"]),
    default="auto",
    show_default=True,
    help="auto takes bubblewrap where it works; bubblewrap refuses to grade without it.",
)
def command(**options: Any) -> None:
    """Grade a class.

    SUBMISSIONS is a notebook, a .cu file, a folder, GitHub Classroom's folder of clones, or a zip from
    Canvas, Moodle, Blackboard, Brightspace or Gradescope.
    No GPU is needed. If it is stopped, the same command goes on where it left off.
    """
    if (options["column"] or options["no_scale"] or options["out_of"]) and not options["gradebook"]:
        raise click.UsageError("--column, --no-scale and --out-of go with --gradebook.")
    if options["no_scale"] and options["out_of"]:
        raise click.UsageError("Scores are scaled to --out-of, so it does not go with --no-scale.")
    if any(math.isnan(options[name] or 0) for name in ("out_of", "partial_credit")):
        raise click.UsageError("--out-of and --partial-credit take a number, which nan is not.")
    if options["jobs"] and options["scheduler"]:
        raise click.UsageError(
            "With --scheduler, the workers' threads decide how many run at once, not --jobs."
        )
    try:
        _tell(_grade(**options), options["out"])
    except GradingError as error:
        raise click.ClickException(_printable(str(error))) from error
    except KeyboardInterrupt:
        raise click.ClickException(
            "Interrupted. What was graded is kept: run the same command to go on."
        ) from None


def _grade(
    submissions: Path,
    lab: str,
    without: tuple[str, ...],
    out: Path,
    gradebook: Path | None,
    column: str | None,
    no_scale: bool,
    out_of: float | None,
    roster: Path | None,
    partial_credit: float | None,
    seed: int | None,
    jobs: int | None,
    scheduler: str | None,
    timeout: int,
    memory: int,
    isolation: Any,
) -> Summary:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from labkit.grading import assignment, batch, results, workers
    from labkit.grading.lms import downloads, platforms
    from labkit.grading.lms.gradebook import Gradebook
    from labkit.grading.lms.roster import Roster, read
    from labkit.grading.marking import grader
    from labkit.grading.reports import summary

    if submissions.resolve() == out.resolve():
        raise GradingError("--out must not be the folder of submissions itself.")
    chosen = assignment.find(lab).without(without)
    listed = read(roster) if roster else Roster()
    book = Gradebook(gradebook, column, chosen.name, chosen.title, listed, out_of) if gradebook else None
    private = [out, *filter(None, [gradebook, roster])]
    hints = platforms.Hints(
        submissions.resolve().name.removesuffix(".zip"),
        book.students if book else {},
        listed,
        answers=[exercise.variable for exercise in chosen.exercises if exercise.is_cpp],
    )
    with downloads.opened(submissions, leave_out=private) as entries:
        sorting = platforms.sort(entries, hints)
        if not sorting.submissions:
            raise GradingError(f"{submissions} holds no submissions.")
        if book:
            book.check(sorting, scale=not no_scale)
        total = len(sorting.submissions)
        source = "" if sorting.platform == platforms.FOLDER else f" from {sorting.platform}"
        click.echo(f"Grading {total:,} submission{'s' * (total != 1)}{source}.")
        console, resumed = Console(stderr=True), Counter[bool]()
        with (
            results.opened(out, chosen.name, seed, partial_credit=partial_credit) as folder,
            workers.cluster(scheduler) if scheduler else workers.local(jobs or _cores(memory)) as pool,
            Progress(
                *Progress.get_default_columns(),
                MofNCompleteColumn(),
                console=console,
                transient=True,
                disable=not console.is_terminal,
            ) as bar,
        ):
            task = bar.add_task("Grading", total=total)

            def on_done(is_from_earlier: bool) -> None:
                resumed[is_from_earlier] += 1
                bar.advance(task)
                if (
                    not (console.is_terminal or is_from_earlier)
                    and resumed.total() % max(10, total // 20) == 0
                ):
                    click.echo(f"{resumed.total():,} of {total:,}", err=True)

            hidden = tuple(path.resolve() for path in (submissions, *private))
            limits = Limits(timeout, memory * MB)
            setup = grader.Setup(
                chosen, folder.seed, limits, isolation, hidden, partial_credit=folder.partial_credit
            )
            cleared = summary.clear_outdated(folder, sorting)
            batch.grade_all(sorting, setup, folder, pool, on_done)
            outcome = summary.write(folder, chosen, sorting, book, scale=not no_scale, roster=listed)
    outcome.notes[:0] = cleared
    if resumed[True]:
        outcome.notes.insert(0, f"Unchanged since an earlier run, and not graded again: {resumed[True]:,}.")
    return outcome


def _cores(memory: int) -> int:
    """No more than there is memory for, at the half of its limit that a submission seldom reaches."""
    import psutil

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    return max(1, min(cores, psutil.virtual_memory().available // (memory * MB // 2)))


def _printable(text: str) -> str:
    """A student's file name must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _tell(summary: Summary, out: Path) -> None:
    statuses = Counter(result.status for result in summary.results)
    scores = [result.score or 0 for result in summary.results if result.status == "graded"]
    lines = [
        f"Isolation: {text}." for text in sorted({result.isolation for result in summary.results} - {""})
    ]
    reviews = [
        f"Review {result.label}: {' '.join(result.problems)[:300]}"
        for result in summary.results
        if result.problems
    ]
    lines += reviews[:_MOST_LINES] + [f"More to review are in {out / 'review.csv'}."] * (
        len(reviews) > _MOST_LINES
    )
    mean = f" (mean {sum(scores) / len(scores):.1f} of {summary.results[0].max_score})" if scores else ""
    missing = f", {statuses['missing']:,} missing" * bool(statuses["missing"])
    lines += [
        *summary.notes,
        f"{statuses['graded']:,} graded{mean}, {statuses['review']:,} to review{missing}.",
        f"See {out / 'grades.csv'} and {out / 'class.html'}.",
    ]
    for line in lines:
        click.echo(_printable(line))
