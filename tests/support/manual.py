"""The `kueue-exporter` commands in the README and the guides."""

import re
import shlex
from typing import NamedTuple

from tests.support.programs import ROOT

_PAGES = ("README.md", "docs/on-call.md", "docs/jobs.md", "docs/platform.md")
_COMMAND = re.compile(r"^(?:\$ )?kueue-exporter ([^>\n]*).*\n", re.MULTILINE)


class Example(NamedTuple):
    words: list[str]
    # Empty where the page shows none.
    output: str


def _examples(page):
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S):
        _, *parts = _COMMAND.split(block)
        for command, after in zip(parts[::2], parts[1::2], strict=True):
            yield Example(shlex.split(command, comments=True), after if language == "console" else "")


EXAMPLES = [example for page in _PAGES for example in _examples(page)]
