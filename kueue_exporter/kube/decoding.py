"""From bytes to wire types. The typed decoder goes first; whatever it refuses gets a slower second look."""

import re
from typing import Any, Generic, NamedTuple, TypeVar, final

import msgspec

from kueue_exporter.kube.meta import Meta, Object, Wire

W = TypeVar("W", bound=Object)
T = TypeVar("T")
# Text that is not UTF-8, and nesting past the interpreter's limit, are not reported as a DecodeError.
UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
# Far deeper than any field that we read, and far from the interpreter's limit.
_DEEPEST = 64


@final
class Unreadable(NamedTuple):
    """An object that does not have the shape of its kind."""

    metadata: Meta
    problem: str


class StatusDetails(Wire, frozen=True):
    retry_after_seconds: int = 0


class Status(Wire, frozen=True):
    """How the API server reports a failure."""

    code: int = 0
    message: str = ""
    details: StatusDetails = StatusDetails()


class ListMeta(Wire, frozen=True):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")
    remaining_item_count: int | None = None


class Page(msgspec.Struct, Generic[T], gc=False):
    # Both are required: an answer that is not a list must never read as an empty one.
    metadata: ListMeta
    items: list[T] | None


CHANGES = frozenset({"ADDED", "MODIFIED", "DELETED"})


class Event(msgspec.Struct, Generic[T], gc=False):
    type: str
    object: T


def is_change(event: Event[Any]) -> bool:
    return event.type in CHANGES and event.object.metadata.name != ""


def without_nulls(value: Any) -> Any:
    """To Kubernetes a null is the same as an absent field."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value if item is not None]
    return value


def decode_leniently(raw: bytes | msgspec.Raw, decoder: "msgspec.json.Decoder[T]") -> T:
    try:
        return decoder.decode(raw)
    except msgspec.ValidationError:
        return decoder.decode(msgspec.json.encode(without_nulls(msgspec.json.decode(raw))))


def _second_look(data: bytes, envelope: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=envelope)
    except RecursionError:
        # The server stores nesting that we cannot even skip. One tenant's object must not hide the others.
        return msgspec.json.decode(_without_deep_parts(data), type=envelope)


def _without_deep_parts(data: bytes) -> bytes:
    kept, resume, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in (b"{", b"["):
            depth += 1
            if depth == _DEEPEST:
                kept += [data[resume : token.start()], b"null"]
        elif token[0] in (b"}", b"]"):
            if depth == _DEEPEST:
                resume = token.end()
            depth -= 1
    return b"".join([*kept, data[resume:]])


def _identity(raw: bytes | msgspec.Raw) -> Meta:
    """As much of the name as can be had from an unreadable object."""
    try:
        metadata = msgspec.json.decode(raw)["metadata"]
        name, namespace, uid, version = (
            str(metadata.get(field) or "") for field in ("name", "namespace", "uid", "resourceVersion")
        )
    except (*UNDECODABLE, KeyError, TypeError, AttributeError):
        return Meta()
    return Meta(name, namespace, uid, version)


class Decoder(Generic[W]):
    """`page` and `event` raise one of UNDECODABLE for a broken envelope, and never for the object in it."""

    def __init__(self, wire_type: type[W]) -> None:
        self._object = msgspec.json.Decoder(wire_type, strict=False)
        self._page: msgspec.json.Decoder[Page[W | Unreadable]] = _generic_decoder(Page, wire_type)
        self._event: msgspec.json.Decoder[Event[W | Unreadable]] = _generic_decoder(Event, wire_type)

    def object(self, raw: bytes | msgspec.Raw) -> W | Unreadable:
        try:
            return decode_leniently(raw, self._object)
        except UNDECODABLE as error:
            # msgspec names the path and the types, never the value.
            problem = str(error) if isinstance(error, msgspec.DecodeError) else type(error).__name__
            return Unreadable(_identity(raw), problem)

    def page(self, body: bytes) -> Page[W | Unreadable]:
        try:
            return self._page.decode(body)
        except UNDECODABLE:
            page = _second_look(body, Page[msgspec.Raw])
            return Page(page.metadata, [self.object(item) for item in page.items or ()])

    def changes(self, lines: bytes) -> list[Event[W | Unreadable]] | None:
        """None unless every line is a sound change of an object. Then each needs a look of its own."""
        try:
            events = self._event.decode_lines(lines)
        except UNDECODABLE:
            return None
        return events if all(map(is_change, events)) else None

    def event(self, line: bytes) -> Event[W | Unreadable] | Status:
        event = _second_look(line, Event[msgspec.Raw])
        if event.type == "ERROR":
            return msgspec.json.decode(event.object, type=Status)
        return Event(event.type, self.object(event.object))


def _generic_decoder(container: Any, wire_type: type[Object]) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(container[wire_type], strict=False)
