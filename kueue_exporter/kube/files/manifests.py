"""A file of objects that have not been submitted. Unlike saved state, nothing in it may be skipped."""

from collections.abc import Collection

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import printable
from kueue_exporter.kube.files.contents import read_contents
from kueue_exporter.kube.files.limits import Allowance, FileProblem
from kueue_exporter.kube.files.sources import STANDARD_INPUT, read_text
from kueue_exporter.kube.informer.memory import JsonObject, Kind


def name_of_file(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else printable(path)


def read_objects(path: str, expected: Collection[Kind]) -> list[JsonObject]:
    """Every object in order, of any kind. A near miss of an `expected` kind is an error."""
    try:
        contents = read_contents(read_text(path), expected, Allowance(), keep_all=True)
        for doubt in contents.doubts.values():
            raise FileProblem(str(doubt).replace("skipped", "has", 1), doubt.line)
    except FileProblem as problem:
        raise ExporterError(problem.in_file(name_of_file(path))) from None
    return contents.every_object
