"""A file of objects that have not been submitted. Unlike saved state, nothing in it may be skipped."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import printable
from kueue_exporter.kube.files.contents import Contents, read_contents
from kueue_exporter.kube.files.limits import MAX_TOTAL_BYTES, MIB, Allowance, FileProblem
from kueue_exporter.kube.files.reader import MANIFEST_NAME, kind_pattern
from kueue_exporter.kube.files.sources import STANDARD_INPUT, files_under, read_text
from kueue_exporter.kube.informer.memory import JsonObject, Kind


def name_of_file(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else printable(path)


def read_objects(path: str, expected: Collection[Kind]) -> list[JsonObject]:
    """Every object in order, of any kind. A near miss of an `expected` kind is an error."""
    with _naming(path):
        return _every_object(read_contents(read_text(path), expected, Allowance(), keep_all=True))


def read_exactly(paths: Iterable[str], expected: Collection[Kind]) -> Iterator[tuple[str, JsonObject]]:
    """The same for files and folders, with each object's file, and with values typed as kubectl does."""
    allowance, of_kind = Allowance(), kind_pattern(expected)
    for named in paths:
        in_folder = named != STANDARD_INPUT and os.path.isdir(named)  # noqa: PTH112
        for path in _manifests_under(Path(named)) if in_folder else [named]:
            with _naming(path):
                text = read_text(path)
                allowance.file_bytes -= len(text)
                if allowance.file_bytes < 0:
                    raise FileProblem(
                        f"takes the files past {MAX_TOTAL_BYTES // MIB} MiB, which is the limit"
                    )
                try:
                    objects = _every_object(
                        read_contents(text, expected, allowance, keep_all=True, exact=True)
                    )
                except FileProblem:
                    # A folder also holds charts, values and other people's templates.
                    if in_folder and not of_kind.search(text):
                        continue
                    raise
            yield from ((name_of_file(path), item) for item in objects)


def _manifests_under(folder: Path) -> Iterator[str]:
    for path in files_under(folder):
        if any(part.startswith(".") for part in path.relative_to(folder).parts):
            continue
        if path.is_dir() and not path.is_symlink():
            raise ExporterError(f"{name_of_file(str(path))}: the folder cannot be listed")
        # Opening a named pipe would wait for ever.
        if MANIFEST_NAME.search(path.name) and (path.is_file() or not path.exists()):
            yield str(path)


def _every_object(contents: Contents) -> list[JsonObject]:
    for doubt in contents.doubts.values():
        raise FileProblem(str(doubt).replace("skipped", "has", 1), doubt.line)
    return contents.every_object


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except FileProblem as problem:
        raise ExporterError(problem.in_file(name_of_file(path))) from None
