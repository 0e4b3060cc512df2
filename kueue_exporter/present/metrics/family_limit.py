"""The last cardinality limit, which holds for every metric family whatever its labels are."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import repeat
from typing import Any

from kueue_exporter.base.metrics import OTHER, Family, Metric, Sample
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.cardinality import take_turns
from kueue_exporter.model.codes import ATTENTION_RANK, Trouble
from kueue_exporter.model.settings import Settings

FOLDED = Metric(
    "series_folded",
    ("metric",),
    "Series past the limit on a family: folded into __other__, or left out if they only give names. "
    "Absent for a family within the limit.",
)
# Their values are the exporter's own words, so they are few.
_NEVER_FOLDED = frozenset(
    {"phase", "code", "cause", "detail", "attention", "trouble", "state", "problem", "status", "kind"}
    | {"disruption", "outcome", "blame", "fault"}
)
# The labels that a folded series also keeps: the first of these that there is room for.
_KEPT_IF_POSSIBLE: tuple[set[str], ...] = (
    {"namespace", "team", "flavor", "resource", "reason"},
    {"namespace", "team"},
    {"flavor", "resource", "reason"},
    {"resource"},
    set(),
)
_ALWAYS_NAMED = frozenset({"cpu", "memory", "nvidia.com/gpu", "amd.com/gpu"})
_RANKS: dict[str, dict[Any, int]] = {
    "attention": ATTENTION_RANK,
    "trouble": {trouble: rank for rank, trouble in enumerate(Trouble)},
}
# CPU, memory and an accelerator.
_SERIES_FOR_EACH_GROUP = 3
_SHARE_FOR_FOLDED_SERIES = 0.1

_Labels = tuple[str, ...]


class FamilyLimit:
    def __init__(self, settings: Settings) -> None:
        self.limit = max(
            settings.max_series, _SERIES_FOR_EACH_GROUP * settings.max_groups, settings.max_named_workloads
        )
        self._room = int(self.limit * _SHARE_FOR_FOLDED_SERIES)
        self._counters: dict[Metric, _FoldedCounter] = {}

    def apply(self, families: Iterable[Family]) -> Iterator[Family]:
        folded: list[Sample] = []
        for family in families:
            # The one histogram has its own, lower limit.
            if len(family.samples) > self.limit and family.metric.type != "histogram":
                kept, rest = self._choose(family)
                folded.append(((family.metric.name,), len(rest)))
                yield Family(family.metric, self._fold(family.metric, kept, rest))
            else:
                self._counters.pop(family.metric, None)
                yield family
        yield FOLDED.of(folded)

    def _choose(self, family: Family) -> tuple[list[Sample], list[Sample]]:
        """Namespaces and troubles take turns, so that a flood in one costs the others nothing."""
        metric, samples = family
        counter = self._counters.get(metric)
        free = [sample for sample in samples if sample[0] not in counter.last] if counter else samples
        columns = _columns(metric, free)
        parties = zip(*(columns.get(label, repeat("")) for label in ("namespace", "trouble")), strict=False)
        kept = dict(
            take_turns(
                zip(parties, _ranks(metric, free, columns), free, strict=False), self.limit - self._room
            )
        )
        return list(kept.items()), [sample for sample in samples if sample[0] not in kept]

    def _fold(self, metric: Metric, kept: list[Sample], rest: list[Sample]) -> list[Sample]:
        if metric.combine is None:
            return kept
        if metric.type == "counter":
            rest = self._counters.setdefault(metric, _FoldedCounter()).advance(metric, rest, self._room)
        groups = _group(metric, rest, self._room)
        # An earlier limit may have given a series the same labels.
        for labels, value in kept:
            groups.setdefault(labels, []).append(value)
        return [(labels, metric.combine(values)) for labels, values in groups.items()]


class _FoldedCounter:
    """A sum of counters must not fall when one of them goes, so it is made of their rises."""

    def __init__(self) -> None:
        self.last: dict[_Labels, float] = {}
        self._totals: list[Sample] = []

    def advance(self, metric: Metric, samples: list[Sample], room: int) -> list[Sample]:
        rises = [(labels, max(value - self.last.get(labels, 0), 0)) for labels, value in samples]
        self.last = dict(samples)
        self._totals = [(key, sum(each)) for key, each in _group(metric, self._totals + rises, room).items()]
        return self._totals


def _columns(metric: Metric, samples: list[Sample]) -> dict[str, list[str]]:
    """Work on a whole column is several times quicker than on each series."""
    return {label: [labels[place] for labels, _ in samples] for place, label in enumerate(metric.labels)}


def _ranks(metric: Metric, samples: list[Sample], columns: dict[str, list[str]]) -> Iterator[Any]:
    """The worst first, then by name, so that scrapes and replicas agree."""
    order: list[Iterable[Any]] = [
        map(ranks.__getitem__, columns[label]) for label, ranks in _RANKS.items() if label in columns
    ]
    if "resource" in columns:
        order.append(map(cache(lambda name: not is_accelerator(name)), columns["resource"]))
    if metric.combine in (min, max):
        order.append(value if metric.combine is min else -value for _, value in samples)
    return zip(*order, *columns.values(), strict=True)


def _group(metric: Metric, samples: list[Sample], room: int) -> dict[_Labels, list[float]]:
    columns = _columns(metric, samples)
    for also in _KEPT_IF_POSSIBLE:
        groups: defaultdict[_Labels, list[float]] = defaultdict(list)
        folded = (
            column if label in _NEVER_FOLDED | also else _folded(label, column)
            for label, column in columns.items()
        )
        for labels, (_, value) in zip(zip(*folded, strict=True), samples, strict=True):
            groups[labels].append(value)
        if len(groups) <= room:
            break
    return groups


def _folded(label: str, column: list[str]) -> list[str]:
    # Cores and GPUs added together would mean nothing.
    kept = {"", *_ALWAYS_NAMED} if label == "resource" else {""}
    return [value if value in kept else OTHER for value in column]
