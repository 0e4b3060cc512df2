"""Metric definitions, and the plain samples that a scrape takes of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

PREFIX = "kueue_exporter_"
# What a label holds where a bound has folded several values together.
OTHER = "__other__"
# A histogram's samples have one more label: the bucket's bound, or one of these.
COUNT, SUM = "_count", "_sum"

Sample = tuple[tuple[str, ...], float]


@dataclass(frozen=True)
class Metric:
    """`name` is without the prefix, and a counter's ends in `_total`."""

    name: str
    labels: tuple[str, ...]
    help: str
    type: Literal["gauge", "counter", "histogram"] = "gauge"
    # Makes one value of the series that are folded together. None leaves them out: they only give names.
    combine: Callable[[list[float]], float] | None = sum

    def of(self, samples: Iterable[Sample]) -> "Family":
        return Family(self, list(samples))


class Family(NamedTuple):
    metric: Metric
    samples: list[Sample]
