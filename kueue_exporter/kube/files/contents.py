"""What one file says about the kinds that we read: its lists unwrapped, and its objects as changes."""

import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.kube.decoding import CHANGES
from kueue_exporter.kube.files.json_documents import YamlAfterAll, json_documents, starts_as_json
from kueue_exporter.kube.files.limits import HOW_TO_SAVE, MAX_DEPTH, TOO_DEEP, Allowance, FileProblem
from kueue_exporter.kube.files.pasted import ends_inside_a_condition, without_surroundings
from kueue_exporter.kube.files.text_fields import TextFields, text_fields
from kueue_exporter.kube.files.values import Document, encodable, settle
from kueue_exporter.kube.files.yaml_documents import yaml_documents
from kueue_exporter.kube.informer.memory import JsonObject, Kind, key_of
from kueue_exporter.kube.informer.objects import Key


class _Around(NamedTuple):
    """What an object takes from the list or the watch event that it is in."""

    api_version: str = ""
    kind: str = ""
    event: str = ""


class Contents:
    def __init__(
        self, documents: Iterable[Document], wanted: Collection[Kind], keep_all: bool, texts: TextFields
    ) -> None:
        # With `keep_all`, the objects of any kind in their order, in place of `changes`.
        self.every_object: list[JsonObject] = []
        self._keep_all = keep_all
        # The last word on each object; None where that is its deletion.
        self.changes: dict[tuple[Kind, Key], JsonObject | None] = {}
        # The same for other kinds, since anything can own a job.
        self.others: dict[tuple[Kind, Key], JsonObject | None] = {}
        # Each of both in its order, with its watch event's type. That is empty for an object by itself.
        self.events: list[tuple[str, JsonObject]] = []
        # By their wording, so that each is told once, with its first line.
        self.doubts: dict[str, FileProblem] = {}
        # The last object, if we read its kind.
        self.last: JsonObject | None = None
        self._wanted = wanted
        self._texts = texts
        self._wanted_names = {name for _, name in wanted}
        self._by_letters = {(_letters(group), _letters(name)): name for group, name in wanted}
        self._namesakes: set[str] = set()
        self._has_list = self._has_other_objects = self._has_other_values = False
        for self._line, value in documents:
            try:
                self._take(value, _Around(), 1)
            except FileProblem as problem:
                raise FileProblem(str(problem), self._line) from None

    def why_nothing(self) -> str:
        """For a file without changes."""
        if self._namesakes:
            return f"holds nothing that we read: its {min(self._namesakes)} is of another API group"
        if self._has_other_objects or self.doubts:
            return f"holds nothing that we read ({', '.join(sorted(self._wanted_names))})"
        if self._has_other_values:
            return f"holds nothing that we read: it has no Kubernetes objects; {HOW_TO_SAVE}"
        return "holds nothing to read: " + ("its list is empty" if self._has_list else "it is empty")

    def _take(self, value: Any, around: _Around, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise FileProblem(TOO_DEEP)
        if isinstance(value, list):
            self._has_list = True
            for item in value:
                self._take(item, around, depth + 1)
        elif not isinstance(value, dict):
            self._has_other_values |= value is not None
            if value is not None and depth > 1:
                self._doubt("skipped an item of a list that is not an object")
        elif "object" in value and "type" in value and "metadata" not in value:
            self._take_event(value, depth)
        elif "items" in value and _text(value, "kind", "List").endswith("List"):
            self._take_list(value, around, depth)
        else:
            self._take_object(value, around)

    def _take_event(self, event: JsonObject, depth: int) -> None:
        event_type = _text(event, "type").upper()
        if event_type in CHANGES:
            self._take(event["object"], _Around(event=event_type), depth + 1)
            return
        self._has_other_objects = True
        if event_type == "ERROR":
            self._doubt("the watch reported an error, so changes may be missing")
        elif event_type != "BOOKMARK":
            self._doubt("skipped a watch event of an unknown type")

    def _take_list(self, listing: JsonObject, around: _Around, depth: int) -> None:
        item_kind = _text(listing, "kind").removesuffix("List")
        api_version = _text(listing, "apiVersion")
        if api_version and not _text(listing, "kind"):
            # kubectl writes `kind` after the items, and YAML that is cut short is often still YAML.
            self._doubt("a list has no kind, so the file may have been cut short")
        if _text(listing.get("metadata"), "continue"):
            self._doubt("this is one page of a longer list, so objects may be missing")
        if item_kind:
            around = around._replace(api_version=api_version, kind=item_kind)
        self._take(listing["items"] or [], around, depth + 1)

    def _take_object(self, item: JsonObject, around: _Around) -> None:
        api_version, name = _text(item, "apiVersion", around.api_version), _text(item, "kind", around.kind)
        kind = _kind(api_version, name)
        self.last = None
        misspelt = kind not in self._wanted and self._misspelt(api_version, name)
        if self._keep_all and name and api_version and not misspelt:
            self.every_object.append(settle(item, self._texts) | {"apiVersion": api_version, "kind": name})
        elif kind in self._wanted and not self._keep_all:
            self.last = item = settle(item, self._texts) | {"apiVersion": api_version, "kind": name}
            if _text(item.get("metadata"), "name"):
                self.changes[kind, key_of(item)] = None if around.event == "DELETED" else item
                self.events.append((around.event, item))
            else:
                self._doubt(f"skipped an object of kind {name} that has no metadata.name")
        elif name in self._wanted_names and not api_version:
            self._doubt(f"skipped an object of kind {name} that has no apiVersion")
        elif misspelt:
            self._doubt(f"skipped an object whose kind ({misspelt}?) or apiVersion is misspelt")
        elif name in self._wanted_names:
            self._namesakes.add(name)
        elif name:
            self._has_other_objects = True
            if name != "Secret" and _text(item.get("metadata"), "name"):
                self._take_other(item, api_version, name, around.event)
        elif api_version or _text(item.get("metadata"), "name"):
            self._doubt("skipped an object that has no kind")
        else:
            self._has_other_values = True

    def _take_other(self, item: JsonObject, api_version: str, name: str, event: str) -> None:
        # One that is nested too deeply costs only itself.
        with suppress(FileProblem):
            parts = {part: item[part] for part in ("metadata", "spec", "status") if part in item}
            other = settle(parts, self._texts) | {"apiVersion": api_version, "kind": name}
            self.others[_kind(api_version, name), key_of(other)] = None if event == "DELETED" else other
            self.events.append((event, other))

    def _misspelt(self, api_version: str, name: str) -> str | None:
        """The kind that was meant, where only case, punctuation or a missing version stands in the way."""
        return self._by_letters.get((_letters(api_version.partition("/")[0]), _letters(name)))

    def _doubt(self, doubt: str) -> None:
        self.doubts.setdefault(doubt, FileProblem(doubt, self._line))


def read_contents(
    text: str, wanted: Collection[Kind], allowance: Allowance, keep_all: bool = False, exact: bool = False
) -> Contents:
    """With `exact`, an unquoted `true` or `8` is no text even in a field for text, as for kubectl."""
    texts = TextFields(frozenset(), frozenset()) if exact else text_fields()
    text = without_surroundings(text)
    if starts_as_json(text):
        try:
            return Contents(json_documents(text), wanted, keep_all, texts)
        except YamlAfterAll:
            pass
    contents = Contents(yaml_documents(text, allowance), wanted, keep_all, texts)
    if contents.last and ends_inside_a_condition(contents.last):
        raise FileProblem(
            "the last condition is not whole; the file may have been cut short", text.count("\n") + 1
        )
    return contents


def _text(mapping: Any, field: str, default: str = "") -> str:
    value = mapping.get(field) if isinstance(mapping, dict) else None
    return encodable(str(value)) if value and isinstance(value, str) else default


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text[:MAX_NAME_LENGTH]).casefold()))


def _kind(api_version: str, name: str) -> Kind:
    return api_version.rpartition("/")[0], name
