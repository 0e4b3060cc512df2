"""Making text from outside safe to use and to show."""

import re
import shlex
from collections.abc import Iterable

# The longest valid Kubernetes name. A field that may hold more must not blow up a label.
MAX_NAME_LENGTH = 253
NAMESPACE_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\xa0\u202f\u2011\u2013", "''\"\"  --")


def check_namespace(name: str) -> str:
    """It becomes part of a request's path, so it must be a name and nothing more."""
    if not NAMESPACE_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not the name of a namespace")
    return name


def check_target(text: str) -> str:
    if not re.fullmatch(r"([^/]+/)?[^/]+", text):
        raise ValueError(f"{text!r} is neither a Workload's name nor KIND/NAME")
    return text


def printable(text: str) -> str:
    """One line in which control characters are spelled out, so that a terminal cannot act on them."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def without_uids(message: str) -> str:
    """Kueue names a preemptor by UIDs, which tell a person nothing."""
    return re.sub(r" \(UID: [^()]*\)", "", message)


def plain_punctuation(message: str) -> str:
    """A controller's message as it was before an editor curled its quotes and fixed its spaces."""
    return message if message.isascii() else message.translate(_TYPOGRAPHY)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def some_of(names: Iterable[str], limit: int = 5) -> str:
    """A sorted list for a sentence, such as "a, b and 3 more"."""
    ordered = sorted(names)
    rest = len(ordered) - limit
    return ", ".join(ordered[:limit]) + (f" and {rest} more" if rest > 0 else "")


def shell_command(template: str, **names: str) -> tuple[str, ...]:
    """One quoted command line, or none if a name is empty or could pass for a flag."""
    used = [name for field, name in names.items() if f"{{{field}}}" in template]
    if not all(name and name.isprintable() and not name.startswith("-") for name in used):
        return ()
    return (shlex.join(word.format_map(names) for word in template.split()),)
