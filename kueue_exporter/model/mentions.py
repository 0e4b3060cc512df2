"""The parts of a sentence that not every viewer may read: another object's name, or a quoted message.

Each function gives a placeholder, which can go through f-strings, `+`, `format` and `join` like any text.
It keeps the part's type, and present/viewer.py renders it. One that is never rendered cannot be encoded
as UTF-8, and one that is cut or escaped shows no name.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum

from kueue_exporter.base.text import some_of

# Lone surrogates, which no text from the API server can hold.
_OPEN, _CLOSE = "\ud800", "\ud801"
_PLACEHOLDER = re.compile(f"{_OPEN}([JPQMON])((?:[0-9a-f]{{2}})*){_CLOSE}")


class Mention(StrEnum):
    JOB = "J"
    POD = "P"
    QUEUE = "Q"
    NAMESPACES = "N"
    MESSAGE = "M"
    # One from the history, which may name what is gone by now.
    PAST_MESSAGE = "O"


def job_name(namespace: str, name: str) -> str:
    return _placeholder(Mention.JOB, f"{namespace}/{name}")


def pod_name(namespace: str, name: str) -> str:
    return _placeholder(Mention.POD, f"{namespace}/{name}")


def queue_name(name: str) -> str:
    """Of a queue that the job at hand does not use."""
    return _placeholder(Mention.QUEUE, name)


def namespace_names(names: Iterable[str]) -> str:
    return _placeholder(Mention.NAMESPACES, some_of(names))


def quoted(message: str) -> str:
    """What a controller wrote, which may name anyone. Trim and shorten it first."""
    return message and _placeholder(Mention.MESSAGE, message)


def render(sentence: str, words_for: Callable[[Mention, str], str]) -> str:
    def words(found: re.Match[str]) -> str:
        return words_for(Mention(found[1]), bytes.fromhex(found[2]).decode(errors="replace"))

    return _PLACEHOLDER.sub(words, sentence) if _OPEN in sentence else sentence


def split_parts(sentence: str) -> Iterator[str | tuple[Mention, str]]:
    """Its plain text and its mentions, in order."""
    end = 0
    for found in _PLACEHOLDER.finditer(sentence):
        yield from filter(None, [sentence[end : found.start()]])
        yield Mention(found[1]), bytes.fromhex(found[2]).decode(errors="replace")
        end = found.end()
    yield from filter(None, [sentence[end:]])


def join_parts(parts: Iterable[str | tuple[Mention, str]]) -> str:
    return "".join(part if isinstance(part, str) else _placeholder(*part) for part in parts)


def _placeholder(mention: Mention, text: str) -> str:
    return f"{_OPEN}{mention}{text.encode(errors='replace').hex()}{_CLOSE}"
