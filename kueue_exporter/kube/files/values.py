"""From parsed values to what an API server would have sent.

Whether an unquoted `no` or `010` is a name, a boolean or a number depends on its field, so the parsers
leave that open and it is decided here.
"""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import yaml

from kueue_exporter.kube.files.limits import MAX_DEPTH, TOO_DEEP, FileProblem
from kueue_exporter.kube.files.text_fields import TextFields


class Unquoted(str):
    """A scalar as it was written, whose type is still open."""

    __slots__ = ()


class Document(NamedTuple):
    line: int
    value: Any


class KubectlLoader(yaml.CSafeLoader):
    """PyYAML's types, and the spellings that only kubectl takes: `y`, `n` and `1e3`."""

    bool_values = yaml.CSafeLoader.bool_values | {"y": True, "n": False}


KubectlLoader.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"[yYnN]$"), "yYnN")
KubectlLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[0-9.]+[eE][-+]?[0-9]+$"), "-+.0123456789"
)

_TIME_FIELDS = ("Time", "time", "Timestamp", "At")
_HALF_A_SURROGATE_PAIR = re.compile("[\ud800-\udfff]")
# Longer than any 64-bit number, or a timestamp.
_LONGEST_TYPED = 70


def settle(value: Any, texts: TextFields, field: str = "", depth: int = 1) -> Any:
    """A copy that holds only plain JSON values, and shares nothing where the file had an alias."""
    if isinstance(value, dict | list) and depth > MAX_DEPTH:
        raise FileProblem(TOO_DEEP)
    if isinstance(value, list):
        return [settle(item, texts, field, depth + 1) for item in value]
    if isinstance(value, dict):
        text_map = field in texts.maps
        return {
            encodable(key): settle(
                item, texts, "name" if text_map and type(item) is not dict else key, depth + 1
            )
            for key, item in value.items()
        }
    if isinstance(value, Unquoted | bool):
        text = str(value).lower() if isinstance(value, bool) else str(value)
        return _for_field(text, field, field in texts.plain)
    if value and field.endswith(_TIME_FIELDS) and not value.endswith("Z"):
        return _for_field(encodable(value), field, True)
    return value and encodable(value)


def encodable(text: str) -> str:
    return text if text.isascii() else _HALF_A_SURROGATE_PAIR.sub("\ufffd", text)


@lru_cache(maxsize=4096)
def _for_field(text: str, field: str, holds_text: bool) -> Any:
    value = _as_kubectl_reads(text) if len(text) <= _LONGEST_TYPED else text
    # A condition's "True" turns into a boolean when a tool drops its quotes.
    if field == "status" and isinstance(value, bool):
        return str(value)
    if field.endswith(_TIME_FIELDS):
        return value if isinstance(value, str) else text
    return text if holds_text else value


def _as_kubectl_reads(text: str) -> Any:
    loader = KubectlLoader("")
    with suppress(ValueError, OverflowError, yaml.YAMLError):
        tag = loader.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
        value = loader.construct_object(yaml.ScalarNode(tag, text))
        if isinstance(value, date):
            moment = datetime.fromisoformat(value.isoformat())
            moment = moment.astimezone(UTC) if moment.tzinfo else moment
            return moment.replace(tzinfo=None).isoformat() + "Z"
        if not isinstance(value, float):
            return value
        if math.isfinite(value):
            return int(value) if value.is_integer() and abs(value) < 2**53 else value
    return text
