"""Manifests as the API server judges them, with strict field validation."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated, Any

import msgspec
from msgspec import inspect

from kueue_exporter.base.text import shorten
from kueue_exporter.kube.decoding import without_nulls
from kueue_exporter.kube.informer.memory import JsonObject
from kueue_exporter.kube.quantity import parse_quantity

_SUBDOMAIN = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*"
_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_NAME, _KEY, _VALUE = rf"^{_SUBDOMAIN}\Z", rf"^(?:{_SUBDOMAIN}/)?{_WORD}\Z", rf"^(?:{_WORD})?\Z"
_PATTERNS = {
    _NAME: "a name of lower-case letters, digits, '-' and '.'",
    _KEY: "a key such as cpu or example.com/gpu, of at most 63 characters after the slash",
    _VALUE: "a label value: at most 63 letters, digits, '-', '_' and '.'",
}
_TYPES = {"str": "text", "int": "a whole number", "float": "a number", "bool": "true or false"}
_TYPES |= {"array": "a list", "object": "a map"}

Name = Annotated[str, msgspec.Meta(max_length=253, pattern=_NAME)]
LabelKey = Annotated[str, msgspec.Meta(max_length=317, pattern=_KEY)]
LabelValue = Annotated[str, msgspec.Meta(pattern=_VALUE)]
Int32 = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]


class Invalid(Exception):
    """The field, and what is wrong with it."""


class Strict(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """A default is the API server's, or None. Rules that span fields go in `__post_init__`."""


class Amount(str):
    """A quantity that is not negative."""

    __slots__ = ()


class Metadata(Strict):
    name: Name
    namespace: str | None = None
    labels: dict[LabelKey, LabelValue] | None = None
    annotations: dict[str, str] | None = None
    finalizers: list[str] | None = None
    generate_name: str | None = None
    owner_references: list[Any] | None = None


class Manifest(Strict, kw_only=True):
    api_version: str
    kind: str
    metadata: Metadata


# What `kubectl get` adds, and applying cannot set.
_SERVERS_METADATA = (
    *("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"),
    *("deletionTimestamp", "deletionGracePeriodSeconds"),
)


def require(holds: object, field: str, otherwise: str) -> None:
    """For `__post_init__`. The field is relative to that struct."""
    if not holds:
        raise ValueError(f".{field}: {otherwise}")


def require_unique(values: Iterable[tuple[str, str]]) -> None:
    """Of fields and their values."""
    seen = set()
    for field, value in values:
        require(value not in seen, field, f"{value} is listed twice")
        seen.add(value)


def as_applied(item: JsonObject, schema: type[Manifest]) -> JsonObject:
    """With its defaults, and without its status. Raises Invalid."""
    item = without_nulls({key: value for key, value in item.items() if key != "status"})
    if isinstance(metadata := item.get("metadata"), dict):
        item["metadata"] = {key: value for key, value in metadata.items() if key not in _SERVERS_METADATA}
    try:
        valid = msgspec.convert(item, schema, dec_hook=_amount)
    except msgspec.ValidationError as error:
        raise Invalid(shorten(_in_plain_words(str(error), schema), 400)) from None
    applied: JsonObject = without_nulls(msgspec.to_builtins(valid, enc_hook=str))
    return applied


def _amount(_: type, value: Any) -> Amount:
    if isinstance(value, float):
        raise ValueError(f'a quantity with a fraction needs quotes: "{value}"')
    try:
        amount = parse_quantity(str(value))
    except ValueError:
        amount = None
    if amount is None or str(value) != str(value).strip():
        shown = shorten(value, 40) if isinstance(value, str) else "it"
        raise ValueError(f"{shown} is not a quantity, such as 8, 500m or 64Gi")
    if amount < 0:
        raise ValueError("must not be negative")
    return Amount(value)


def _in_plain_words(error: str, schema: type[Manifest]) -> str:
    """msgspec tells of a fault only in a sentence."""
    parts = re.fullmatch(r"(.*?)(?: - at (`key` in )?`\$([^`]*)`)?", error, re.DOTALL)
    assert parts
    problem, path = parts[1], (parts[3] or "").removesuffix("[...]")
    subject = "a key " if parts[2] else "a value " if path != (parts[3] or "") else ""
    expected = _type_at(path, schema)
    if problem.startswith("."):
        return (path + problem).lstrip(".")
    if found := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        path, problem = f"{path}.{shorten(found[1], 80)}", f"unknown field{_likely(found[1], expected)}"
    elif found := re.fullmatch(r"Object missing required field `(.*)`", problem):
        path, problem = f"{path}.{found[1]}", "is required"
    elif isinstance(expected, inspect.LiteralType):
        problem = f"must be one of {', '.join(map(str, expected.values))}"
    elif found := re.fullmatch(r"Expected `(\w+)[^`]*`, got `(\w+)`", problem):
        quote = "; put it in quotes" if found[1] == "str" and found[2] in ("int", "float", "bool") else ""
        problem = f"must be {_TYPES.get(found[1])}, not {_TYPES.get(found[2], found[2])}{quote}"
    elif found := re.fullmatch(r"Expected `(\w+)` of length ([<>])= (\d+)", problem):
        most = f"is over the limit of {found[3]} {'characters' if found[1] == 'str' else 'entries'}"
        problem = most if found[2] == "<" else "must not be empty"
    elif words := next((words for pattern, words in _PATTERNS.items() if repr(pattern) in problem), None):
        problem = f"must be {words}"
    return f"{path.lstrip('.')}: {subject}{problem}"


def _type_at(path: str, schema: type[Manifest]) -> inspect.Type:
    kind = inspect.type_info(schema)
    for step in re.findall(r"\w+", path):
        if isinstance(kind, inspect.StructType):
            kind = next(field.type for field in kind.fields if field.encode_name == step)
        elif isinstance(kind, inspect.ListType):
            kind = kind.item_type
        if isinstance(kind, inspect.UnionType):
            kind = kind.types[0]
    return kind


def _likely(unknown: str, parent: inspect.Type) -> str:
    fields = parent.fields if isinstance(parent, inspect.StructType) else ()
    names = {field.encode_name.lower(): field.encode_name for field in fields}
    close = get_close_matches(unknown[:80].lower(), names, n=1)
    return (
        f"; did you mean {names[close[0]]}?"
        if close
        else f"; the fields here are {', '.join(names.values())}"
    )
