"""Reading the exporter's series so that replicas count once and a stale one not at all.

An absent label matches and groups as an empty one, so the same query serves with and without `cluster`.
"""

from dataclasses import dataclass, replace

from kueue_exporter.base.metrics import PREFIX, Metric
from kueue_exporter.kube.informer import metrics as health
from kueue_exporter.kube.resource import Resource

CLUSTER = 'cluster=~"$cluster"'
REPLICA = "(cluster, job, instance)"
# Labels of the exporter's that a dashboard variable narrows.
_VARIABLES = {"namespace": "$namespace", "cluster_queue": "$queue"}


def selector(metric: Metric, *matchers: str) -> str:
    return f"{PREFIX}{metric.name}{{{', '.join((CLUSTER, *matchers))}}}"


def by(*labels: str) -> str:
    """For a `by` or an `on`. Two clusters may use the same names, and are never taken for one."""
    return f"({', '.join(('cluster', *labels))})"


def seeing(*sources: Resource) -> str:
    """One series for each replica that is current on all of these sources that are installed."""
    names = "|".join(source.name for source in sources)
    if len(sources) == 1:
        return selector(health.UP, f'resource="{names}"') + " == 1"
    return f"min by {REPLICA} (" + selector(health.UP, f'resource=~"{names}"') + ") == 1"


def either(*expressions: str) -> str:
    return " or ".join(f"({expression})" for expression in expressions)


@dataclass(frozen=True)
class Series:
    metric: Metric
    # A replica's numbers count only while it is current on these.
    sources: tuple[Resource, ...] = ()
    matchers: tuple[str, ...] = ()
    variables: tuple[str, ...] = tuple(_VARIABLES)

    @property
    def labels(self) -> tuple[str, ...]:
        """All others come from the scrape, and tell replicas apart."""
        return self.metric.labels

    def where(self, *matchers: str) -> "Series":
        return replace(self, matchers=self.matchers + matchers)

    def in_every_namespace(self) -> "Series":
        return replace(self, variables=("cluster_queue",))

    def now(self) -> str:
        return self._once(self._selector())

    def age(self) -> str:
        """Seconds since a timestamp."""
        return f"time() - {self._once(self._selector())}"

    def per_minute(self) -> str:
        return "60 * " + self._once(f"rate({self._selector()}[$__rate_interval])")

    def rise(self, window: str) -> str:
        return f"round({self._once(f'increase({self._selector()}[{window}])')})"

    def or_zero(self, total: str) -> str:
        """Zero where nothing matches, but only while a replica can see: silence must not read as health."""
        return f"{total} or 0 * count({seeing(*self.sources)})"

    def _selector(self) -> str:
        chosen = (f'{label}=~"{_VARIABLES[label]}"' for label in self.variables if label in self.labels)
        return selector(self.metric, *chosen, *self.matchers)

    def _once(self, expression: str) -> str:
        if self.sources:
            expression += f" and on {REPLICA} ({seeing(*self.sources)})"
        return f"max by {by(*self.labels)} ({expression})"
