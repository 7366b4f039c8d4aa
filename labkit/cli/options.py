"""Options that several commands share."""

from __future__ import annotations

import os

import click

#: In the context's `meta`, if --on was typed.
GIVEN_ON = "labkit.on"


def _choose_machine(context: click.Context, option: click.Parameter, target: str | None) -> None:
    # Through the environment, so that a notebook's kernel and a script's children go there too.
    if target is not None:
        if not target.strip():
            raise click.BadParameter("name a machine, as in --on me@tx2.")
        os.environ["LABKIT_ON"] = context.meta[GIVEN_ON] = target
        os.environ.pop("LABKIT_BACKEND", None)


on_option = click.option(
    "--on",
    metavar="USER@BOARD",
    callback=_choose_machine,
    expose_value=False,
    help="Use this machine's GPU, over ssh. 'local' is this one. The default is LABKIT_ON.",
)

without_option = click.option(
    "--without",
    metavar="EXERCISE",
    multiple=True,
    help="Leave out an exercise, such as 11.relay, and its points. It may be given more than once.",
)
