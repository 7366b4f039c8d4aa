"""The entry point, which loads only the subcommand that was asked for."""

from __future__ import annotations

import importlib
import pkgutil

import click

from labkit.cli import commands


class _Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return importlib.import_module(f"{commands.__name__}.{cmd_name}").command


@click.group(cls=_Subcommands, name="labkit")
@click.version_option(package_name="labkit")
def main() -> None:
    """Learn CUDA, with a GPU or without one."""
