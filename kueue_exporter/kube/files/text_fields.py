"""Which fields hold text, as the wire types declare them."""

from collections.abc import Iterator
from functools import lru_cache
from types import NoneType, UnionType
from typing import Any, NamedTuple, get_args

import msgspec

from kueue_exporter.kube.meta import Wire


class TextFields(NamedTuple):
    # Each holds a text, or a list of texts.
    plain: frozenset[str]
    # Their keys are not field names, and every value is text.
    maps: frozenset[str]


def text_fields() -> TextFields:
    """Of every wire type so far. Whoever reads files has by then defined the types to decode them with."""
    return _of(tuple(_subclasses(Wire)))


def _subclasses(parent: type[Wire]) -> Iterator[type[Wire]]:
    for each in parent.__subclasses__():
        yield from (each, *_subclasses(each))


@lru_cache(maxsize=1)
def _of(wire_types: tuple[type[Wire], ...]) -> TextFields:
    fields = [
        (field.encode_name, _without_none(field.type))
        for each in wire_types
        for field in msgspec.structs.fields(each)
    ]
    return TextFields(
        frozenset(name for name, kinds in fields if kinds in ([str], [tuple[str, ...]], [list[str]])),
        frozenset(name for name, kinds in fields if kinds == [dict[str, str]]),
    )


def _without_none(kind: Any) -> list[Any]:
    return (
        [each for each in get_args(kind) if each is not NoneType] if isinstance(kind, UnionType) else [kind]
    )
