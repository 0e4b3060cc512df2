"""Kubernetes' own messages, made fit to keep."""

import re
from functools import lru_cache

_LONGEST = 600
# A container runtime quotes the command or the variable that it choked on.
_QUOTED = re.compile(r'\\*"[^"]*"')
# So does the API server when it finds one invalid.
_INVALID_VALUE = re.compile(r'(\.(?:env|command|args)\b[^:]{0,100}: Invalid value: )("(?:[^"\\]|\\.)*"|.*)')
# What preemption could not do repeats the whole message, and adds nothing to it.
_PREEMPTION = re.compile(r"( no new claims to deallocate,)? preemption: .*", re.DOTALL)
# That of a sandbox or a mount crowds out the cause. An image's digest is kept.
_ID = re.compile(r"(?<![:\w])([0-9a-f]{12})[0-9a-f]{52}\b")


def kept(message: str) -> str:
    return _kept(message[: 4 * _LONGEST])


@lru_cache(maxsize=1024)
def _kept(message: str) -> str:
    message = _ID.sub(r"\1…", _PREEMPTION.sub("", message))
    return both_ends(" ".join(_INVALID_VALUE.sub(r"\1…", message).split()), _LONGEST)


def both_ends(message: str, limit: int) -> str:
    """An error that has been wrapped many times has its cause at the end."""
    head = limit // 2
    return message if len(message) <= limit else f"{message[:head]}…{message[head + 1 - limit :]}"


def without_quotes(message: str) -> str:
    return kept(_QUOTED.sub("…", message[: 4 * _LONGEST]))
