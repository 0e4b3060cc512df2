"""The entry point. Commands import what they need when they run, so that `--help` is quick."""

import io
import sys
from typing import Any

import click

from kueue_exporter import __version__
from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import printable
from kueue_exporter.cli.check import check
from kueue_exporter.cli.completion import completion
from kueue_exporter.cli.demo import demo
from kueue_exporter.cli.explain import explain
from kueue_exporter.cli.history import history
from kueue_exporter.cli.plan import plan
from kueue_exporter.cli.report import report
from kueue_exporter.cli.serve import serve
from kueue_exporter.cli.wait import wait

CONTEXT_SETTINGS: dict[str, Any] = {
    "help_option_names": ["-h", "--help"],
    "show_default": True,
    "max_content_width": 110,
}
_OWN_FLAGS = ("--help", "-h", "--version")


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # A shell that completes the first word has no arguments either.
        if (args[0].startswith("-") and args[0] not in _OWN_FLAGS) if args else not ctx.resilient_parsing:
            args = self._with_command_first(args)
        return super().parse_args(ctx, args)

    def _with_command_first(self, args: list[str]) -> list[str]:
        """Flags may come before the command, as with kubectl. With no command it serves."""
        options = [param for command in self.commands.values() for param in command.params]
        switches = {
            name
            for option in options
            if isinstance(option, click.Option) and option.is_flag
            for name in option.opts + option.secondary_opts
        }
        index = 0
        while index < len(args) and args[index].startswith("-"):
            word = args[index]
            complete = "=" in word or word in switches or (len(word) > 2 and word[1] != "-")
            index += 1 if complete else 2
        if index < len(args) and args[index] in self.commands:
            return [args[index], *args[:index], *args[index + 1 :]]
        return ["serve", *args]

    def invoke(self, ctx: click.Context) -> object:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # The locale's encoding may lack a character of a message from the cluster.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except ExporterError as error:
            raise click.ClickException(printable(str(error))) from None
        except MemoryError:
            pass  # Leaving the block frees what was read, which makes room for the message.
        raise click.ClickException("ran out of memory; read one namespace at a time, and save files as JSON")


@click.group(
    cls=_Commands,
    commands=[serve, demo, explain, wait, check, plan, history, report, completion],
    context_settings=CONTEXT_SETTINGS,
)
@click.version_option(__version__, message="kueue-exporter %(version)s")
def main() -> None:
    """Say why Kueue Workloads are not running, to Prometheus and to people.

    With no command it serves. Every flag can also come from the environment:
    --web.listen-address is KUEUE_EXPORTER_WEB_LISTEN_ADDRESS.
    """
