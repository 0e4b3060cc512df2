"""Plays files and folders, in order, into one end state."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.garbage import collector_paused
from kueue_exporter.base.text import counted, printable, some_of
from kueue_exporter.kube.files.contents import Contents, read_contents
from kueue_exporter.kube.files.limits import MAX_TOTAL_BYTES, MIB, SAVE_LESS, Allowance, FileProblem
from kueue_exporter.kube.files.sources import STANDARD_INPUT, files_under, read_head, read_text
from kueue_exporter.kube.informer.memory import JsonObject, Kind
from kueue_exporter.kube.informer.objects import Key

MANIFEST_NAME = re.compile(r"\.(?:ya?ml|jsonl?|ndjson)(?:\.gz)?\Z", re.IGNORECASE)
# A log line can quote an object, but does not start as one.
_MANIFEST_TEXT = re.compile(
    r"""^[- ]{0,8}["']?(?:apiVersion|kind)["']?\ ?:
      | \A[\s\[]*+\{\s*+"(?:apiVersion|kind|items|metadata|object)"
      | \A\{[^\n]{0,200}"type":\ ?"(?:ADDED|MODIFIED|DELETED)"
    """,
    re.MULTILINE | re.VERBOSE,
)
# More would bury the last line, which says what went wrong.
_MAX_REASONS = 3


@dataclass(frozen=True)
class SavedObjects:
    objects: list[JsonObject]
    # One line each, for standard error.
    notes: list[str]
    # Of the kinds that were not asked for, less what no job's owner or claim has.
    others: list[JsonObject]
    # If asked for: every version of both, in order, as `Contents.events` has them.
    events: list[tuple[str, JsonObject]]


def read_files(paths: Sequence[str], kinds: Collection[Kind], with_events: bool = False) -> SavedObjects:
    """The end state of the objects of these kinds. A path is a file, a folder, or `-` for standard input."""
    reader = _Reader(frozenset(kinds), with_events)
    with collector_paused():
        for path in paths:
            # Unlike Path.is_dir, this takes "" for no folder, and leaves errors to the attempt to read.
            if path != STANDARD_INPUT and os.path.isdir(path):  # noqa: PTH112
                reader.read_folder(Path(path))
            else:
                reader.read_file(path)
    return reader.end_state()


def kind_pattern(kinds: Collection[Kind]) -> re.Pattern[str]:
    """Finds one of these kinds in a text that may not parse."""
    names = "|".join(re.escape(name) for _, name in kinds)
    return re.compile(rf"""kind["']?\s*:\s*["']?(?:{names})(?:List)?\b""")


class _Reader:
    def __init__(self, wanted: Collection[Kind], with_events: bool) -> None:
        self._wanted, self._with_events = wanted, with_events
        self._events: list[tuple[str, JsonObject]] = []
        self._wanted_kind = kind_pattern(wanted)
        self._allowance = Allowance()
        self._state: dict[tuple[Kind, Key], JsonObject | None] = {}
        self._others: dict[tuple[Kind, Key], JsonObject | None] = {}
        self._notes: list[str] = []
        # The notes on files that are of use beside others, though of none by themselves.
        self._only_others: set[str] = set()

    def read_file(self, path: str) -> None:
        name = "standard input" if path == STANDARD_INPUT else path
        try:
            contents = self._play(name, read_text(path))
        except FileProblem as problem:
            raise ExporterError(problem.in_file(name)) from None
        self._note_doubts(name, contents)
        if not contents.changes:
            self._notes.append(printable(f"{name} {contents.why_nothing()}"))
            if any("status" in item for item in contents.others.values() if item):
                self._only_others.add(self._notes[-1])

    def read_folder(self, folder: Path) -> None:
        files = files_under(folder)
        idle = [str(path.relative_to(folder)) for path in files if not self._read_found_file(str(path))]
        if not files:
            self._notes.append(printable(f"{folder} holds nothing to read: it is empty"))
        elif len(idle) == len(files):
            self._notes.append(
                printable(f"{folder} holds nothing that we read in {counted(len(idle), 'file')}")
            )
        elif idle:
            skipped = f"skipped {counted(len(idle), 'file')} with nothing that we read"
            self._notes.append(printable(f"{folder}: {skipped}: {some_of(idle)}"))

    def end_state(self) -> SavedObjects:
        if not self._state:
            untold = len(self._notes) - _MAX_REASONS
            reasons = [f"({counted(untold, 'note')} left out)"] * (untold > 0) + self._notes[-_MAX_REASONS:]
            raise ExporterError("; ".join(reasons) or "no file was named")
        objects = [item for item in self._state.values() if item is not None]
        if not (objects or self._with_events):
            self._notes.append("every object in these watch events was deleted before their end")
        notes = [note for note in self._notes if note not in self._only_others]
        return SavedObjects(objects, notes, list(filter(None, self._others.values())), self._events)

    def _read_found_file(self, path: str) -> bool:
        """Whether a file that nobody named held anything for us."""
        text = ""
        try:
            # Opening a named pipe would wait for ever.
            if not os.path.isfile(path):  # noqa: PTH113
                raise FileProblem("is not a regular file, or a folder that can be entered")
            text = read_head(path)
            if not (MANIFEST_NAME.search(path) or _MANIFEST_TEXT.search(text)):
                return False
            text = read_text(path)
            contents = self._play(path, text)
        except FileProblem as problem:
            # Going on without some of the queues would have Workloads blamed on deleted ones.
            is_manifest = MANIFEST_NAME.search(path) or _MANIFEST_TEXT.match(text)
            if is_manifest and self._wanted_kind.search(text):
                raise ExporterError(problem.in_file(path)) from None
            self._notes.append(f"skipped {problem.in_file(path)}")
            return False
        if contents.changes or self._wanted_kind.search(text):
            self._note_doubts(path, contents)
        return bool(contents.changes)

    def _play(self, name: str, text: str) -> Contents:
        contents = read_contents(text, self._wanted, self._allowance)
        if contents.changes or contents.others:
            self._allowance.file_bytes -= len(text)
        if self._allowance.file_bytes < 0:
            limit = f"takes the files past {MAX_TOTAL_BYTES // MIB} MiB in all, which is the limit"
            raise ExporterError(printable(f"{name}: {limit}; {SAVE_LESS}"))
        self._state |= contents.changes
        self._others |= contents.others
        self._events += contents.events if self._with_events else ()
        return contents

    def _note_doubts(self, name: str, contents: Contents) -> None:
        self._notes += (doubt.in_file(name) for doubt in contents.doubts.values())
