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

# A field whose name ends so holds text, or a list of texts.
_TEXT_FIELD = re.compile(
    r"(?:name|namespaces?|queue|cohort|parent|flavors?|checks|topology|class|uid|version|identity"
    r"|kind|type|reason|message|state|status|key|label|values|finalizers|resources?"
    r"|policy|strategy|mode|prefix|bundle|continue"
    r"|phase|image|value|effect|component|managedBy|operator|names|timestamp|timeout"
    r"|required|preferred|fairness|level|frameworks|input|prefixes)\Z",
    re.IGNORECASE,
)
_TIME_FIELDS = ("Time", "time", "Timestamp", "At")
# The keys of these maps are not field names, and every value is text.
_TEXT_MAPS = frozenset(
    ("labels", "annotations", "matchLabels", "nodeSelector", "nodeLabels", "flavors", "clusterSelector")
)
_HALF_A_SURROGATE_PAIR = re.compile("[\ud800-\udfff]")
# Longer than any 64-bit number, or a timestamp.
_LONGEST_TYPED = 70


def settle(value: Any, field: str = "", depth: int = 1) -> Any:
    """A copy that holds only plain JSON values, and shares nothing where the file had an alias."""
    if isinstance(value, dict | list) and depth > MAX_DEPTH:
        raise FileProblem(TOO_DEEP)
    if isinstance(value, list):
        return [settle(item, field, depth + 1) for item in value]
    if isinstance(value, dict):
        text_map = field in _TEXT_MAPS
        return {
            _encodable(key): settle(item, "name" if text_map and type(item) is not dict else key, depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, Unquoted | bool):
        return _for_field(str(value).lower() if isinstance(value, bool) else str(value), field)
    if value and field.endswith(_TIME_FIELDS) and not value.endswith("Z"):
        return _for_field(_encodable(value), field)
    return value and _encodable(value)


def _encodable(text: str) -> str:
    return text if text.isascii() else _HALF_A_SURROGATE_PAIR.sub("\ufffd", text)


@lru_cache(maxsize=4096)
def _for_field(text: str, field: str) -> Any:
    value = _as_kubectl_reads(text) if len(text) <= _LONGEST_TYPED else text
    # A condition's "True" turns into a boolean when a tool drops its quotes.
    if field == "status" and isinstance(value, bool):
        return str(value)
    if field.endswith(_TIME_FIELDS):
        return value if isinstance(value, str) else text
    return text if _TEXT_FIELD.search(field) else value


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
