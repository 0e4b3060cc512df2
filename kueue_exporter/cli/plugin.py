"""kubectl kueue-why, which kubectl finds as `kubectl-kueue_why`."""

import sys

import click
from click.shell_completion import ShellComplete

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import printable
from kueue_exporter.cli.explain import explain
from kueue_exporter.cli.main import CONTEXT_SETTINGS

_NAME = "kubectl kueue-why"
# Cobra's directives: let the shell complete file names, or not.
_FILES, _NO_FILES = ":0", ":4"


def main() -> None:
    try:
        explain.main(prog_name=_NAME, **CONTEXT_SETTINGS)
    except ExporterError as error:
        click.ClickException(printable(str(error))).show()
        sys.exit(1)


def complete() -> None:
    """kubectl runs `kubectl_complete-kueue_why` with the words so far. The last is the one to complete."""
    *before, word = sys.argv[1:] or [""]
    found = ShellComplete(explain, {}, _NAME, "").get_completions(before, word)
    words = [item.value for item in found if item.type == "plain"]
    click.echo("\n".join([*words, _FILES if len(words) < len(found) else _NO_FILES]))
