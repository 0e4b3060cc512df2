"""Kueue's account of why no flavor fits: `couldn't assign flavors to pod set X: clause, clause; …`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum, auto

import msgspec

from kueue_exporter.base.sharing import cached_if_short
from kueue_exporter.model.codes import Code

PREFIX = "couldn't assign flavors to pod set "
_TRUNCATED = " ..."


class _Says(IntEnum):
    UNCOVERED = auto()
    SHORT = auto()
    TOO_SMALL = auto()
    RULED_OUT = auto()
    NOT_TRIED = auto()
    TOPOLOGY = auto()
    # Quotes a Go error, which may go on past any number of commas.
    TOPOLOGY_ERROR = auto()
    NOT_UNDERSTOOD = auto()


class Reading(msgspec.Struct, frozen=True, gc=False):
    """A code, with what the deciding clause says."""

    code: Code
    resource: str | None = None
    flavor: str | None = None
    # How much is lacking for insufficient_quota, and the most there is for exceeds_quota.
    amount: str | None = None


class _Clause(msgspec.Struct, frozen=True, gc=False):
    says: _Says
    resource: str | None = None
    flavor: str | None = None
    amount: str | None = None

    def as_reading(self, code: Code) -> Reading:
        return Reading(code, self.resource, self.flavor, self.amount)


# No repetition below can run past the start of another clause of its kind, which keeps parsing linear.
_WORD = r'[^\s,"()]++'
_RESOURCE, _FLAVOR, _AMOUNT = (f"(?P<{name}>{_WORD})" for name in ("resource", "flavor", "amount"))
_QUOTA = f"for {_RESOURCE} in flavor {_FLAVOR}"
_REST = "(?:[^,]|,(?! ))*+"
_EXCLUSIONS = r'(?:, \w++(?: "[^"\s]*+")?: \d++)*+'
_WORDINGS = (
    (_Says.SHORT, f"insufficient unused quota (?:in cohort )?{_QUOTA}, {_AMOUNT} more needed"),
    (_Says.SHORT, f"borrowing limit {_QUOTA} exceeded"),
    (_Says.TOO_SMALL, f"insufficient quota {_QUOTA} in ClusterQueue"),
    (_Says.TOO_SMALL, rf"insufficient quota {_QUOTA}, request > maximum capacity \({_WORD} > {_AMOUNT}\)"),
    (
        _Says.TOO_SMALL,
        rf"insufficient quota {_QUOTA}, previously considered podsets requests \({_WORD}\) "
        rf"\+ current podset request \({_WORD}\) > maximum capacity \({_AMOUNT}\)",
    ),
    (_Says.UNCOVERED, f"resource {_RESOURCE} unavailable in ClusterQueue"),
    (_Says.RULED_OUT, rf"untolerated taint &?(?:Taint)?\{{[^{{}}]*+\}} in flavor {_FLAVOR}"),
    (_Says.RULED_OUT, f"flavor {_FLAVOR} (?:doesn't match node affinity|not found)"),
    (_Says.RULED_OUT, f'Flavor "{_FLAVOR}" (?:does not support|supports only) TopologyAwareScheduling'),
    (_Says.RULED_OUT, f'Flavor "{_FLAVOR}" does not contain the requested level'),
    (_Says.RULED_OUT, f'Flavor "{_FLAVOR}" information missing in TAS cache'),
    (_Says.RULED_OUT, f"could not assign {_FLAVOR} flavor since the original workload is assigned: {_WORD}"),
    (_Says.RULED_OUT, f"skipping flavor {_FLAVOR} due to WorkloadAllowedResourceFlavorAnnotation annotation"),
    (
        _Says.NOT_TRIED,
        f"skipping flavor {_FLAVOR} as it is not found in the nomination mapping for resource {_WORD}",
    ),
    (_Says.TOPOLOGY, f'topology "{_WORD}" (?:doesn\'t allow to fit|allows to fit only){_REST}{_EXCLUSIONS}'),
    (_Says.TOPOLOGY, f"(?:no topology domains at level|no requested topology level){_REST}"),
    (_Says.TOPOLOGY, "topology level not specified"),
    (_Says.TOPOLOGY, "slice topology requested, but slice size not provided"),
    (_Says.TOPOLOGY, f"(?:podset slice topology|additional slice layer) {_REST}"),
    (
        _Says.TOPOLOGY_ERROR,
        f"invalid (?:(?:affinity )?node selectors|preferred node affinity terms): {_REST}",
    ),
    (
        _Says.TOPOLOGY_ERROR,
        f"(?:invalid podSetUpdate|unable to calculate domain capacities) for PodSet {_REST}",
    ),
)
_PATTERNS = [(says, re.compile(rf"(?:{wording})(?:, |\Z)")) for says, wording in _WORDINGS]

_WORST_FIRST = (
    Code.RESOURCE_UNAVAILABLE,
    Code.NO_MATCHING_FLAVOR,
    Code.EXCEEDS_QUOTA,
    Code.TOPOLOGY_PLACEMENT_FAILED,
    Code.UNRECOGNIZED,
    Code.INSUFFICIENT_QUOTA,
)
UNRECOGNIZED = Reading(Code.UNRECOGNIZED)


def read_flavor_message(message: str) -> Reading:
    if not message.startswith(PREFIX):
        return UNRECOGNIZED
    # Clauses hold ", " and "; " themselves, so only the repeated prefix parts the pod sets.
    pod_sets = message.removeprefix(PREFIX).split(f"; {PREFIX}")
    readings = [_read_pod_set(pod_set.partition(": ")[2]) for pod_set in pod_sets]
    if message.endswith(_TRUNCATED):
        readings[-1] = UNRECOGNIZED
    return min(readings, key=lambda reading: _WORST_FIRST.index(reading.code))


@cached_if_short
def maximums(message: str) -> list[tuple[str, str, str]]:
    """The flavor, resource and capacity of each clause that says that a flavor is too small."""
    texts = (pod_set.partition(": ")[2] for pod_set in message.split(f"; {PREFIX}"))
    small = (clause for text in texts for clause in _clauses(text) if clause.says is _Says.TOO_SMALL)
    return [
        (each.flavor, each.resource, each.amount)
        for each in small
        if each.flavor and each.resource and each.amount
    ]


def _read_pod_set(text: str) -> Reading:
    clauses: defaultdict[_Says, list[_Clause]] = defaultdict(list)
    for clause in _clauses(text):
        clauses[clause.says].append(clause)
    if clauses[_Says.UNCOVERED]:
        return clauses[_Says.UNCOVERED][0].as_reading(Code.RESOURCE_UNAVAILABLE)
    if clauses[_Says.NOT_UNDERSTOOD] or not text:
        return UNRECOGNIZED
    if clauses[_Says.TOPOLOGY] or clauses[_Says.TOPOLOGY_ERROR]:
        return Reading(Code.TOPOLOGY_PLACEMENT_FAILED)
    ruled_out = {clause.flavor for clause in clauses[_Says.RULED_OUT]}
    too_small = [clause for clause in clauses[_Says.TOO_SMALL] if clause.flavor not in ruled_out]
    hopeless = ruled_out | {clause.flavor for clause in too_small}
    for clause in clauses[_Says.SHORT]:
        if clause.flavor not in hopeless:
            return clause.as_reading(Code.INSUFFICIENT_QUOTA)
    if clauses[_Says.NOT_TRIED]:
        return UNRECOGNIZED  # The flavor that Kueue skipped might fit.
    return too_small[0].as_reading(Code.EXCEEDS_QUOTA) if too_small else Reading(Code.NO_MATCHING_FLAVOR)


def _clauses(text: str) -> Iterator[_Clause]:
    position, inside_error = 0, False
    while position < len(text):
        for says, pattern in _PATTERNS:
            if found := pattern.match(text, position):
                yield _Clause(says, **found.groupdict())
                position, inside_error = found.end(), says is _Says.TOPOLOGY_ERROR
                break
        else:
            if not inside_error:
                yield _Clause(_Says.NOT_UNDERSTOOD)
            separator = text.find(", ", position)
            position = len(text) if separator < 0 else separator + 2
