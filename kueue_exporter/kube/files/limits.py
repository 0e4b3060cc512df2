"""How much the reader takes, and how it refuses."""

from collections.abc import Iterable
from dataclasses import dataclass

from kueue_exporter.base.text import printable

MIB = 2**20
MAX_FILE_BYTES = 256 * MIB
# YAML takes many times as long to parse as JSON.
MAX_YAML_BYTES = 64 * MIB
MAX_TOTAL_BYTES = 512 * MIB
# Size alone does not bound memory: `[],` is 3 bytes in a file and 64 once it is read.
MAX_JSON_VALUES = 20_000_000
MAX_YAML_VALUES = 5_000_000
# The deepest real objects, CustomResourceDefinitions that embed a pod template, stay under 50.
MAX_DEPTH = 100
MAX_ALIAS_BYTES = 32 * MIB

TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, which is the limit"
HOW_TO_SAVE = "use `kubectl get workloads.kueue.x-k8s.io,localqueues,clusterqueues,cohorts -A -o json`"
SAVE_LESS = "save one namespace at a time, or run explain against the cluster"


class FileProblem(Exception):
    """What is wrong with a file, in words of our own: its content can hold secrets."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem)
        self.line = line

    def in_file(self, name: str) -> str:
        return printable(f"{name}, line {self.line}: {self}" if self.line else f"{name}: {self}")


@dataclass
class Allowance:
    """What is left for all files together, so that many small ones cannot do what a large one may not."""

    file_bytes: int = MAX_TOTAL_BYTES
    alias_bytes: int = MAX_ALIAS_BYTES


def check_value_count(text: str, marks: Iterable[str], limit: int) -> None:
    """Counts the punctuation that brings in a value, which needs no parsing."""
    if len(text) > limit and sum(map(text.count, marks)) > limit:
        raise FileProblem(f"holds more than {limit:,} values, which is the limit; {SAVE_LESS}")
