"""Reading the exporter's series so that replicas count once and a stale one not at all.

An absent label matches and groups as an empty one, so the same query serves with and without `cluster`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from kueue_exporter.base.metrics import PREFIX, Metric
from kueue_exporter.kube.informer import metrics as health
from kueue_exporter.kube.resource import Resource

CLUSTER = 'cluster=~"$cluster"'
REPLICA = "(cluster, job, instance)"
_REPLICA_AND_NAMESPACE = "(cluster, job, instance, namespace)"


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


def in_namespaces(build: Callable[[str], str], chosen: str = "$namespace") -> str:
    """What `build` makes of matchers for the series' own namespace, whichever label holds it.

    Where a scrape does not honor labels, as on OpenShift, `namespace` is the exporter's and ours is renamed.
    """
    kept = build(f'exported_namespace="", namespace=~"{chosen}"')
    renamed = build(f'exported_namespace!="", exported_namespace=~"{chosen}"')
    return f"({kept} or {renamed})"


def with_own_namespace(expression: str) -> str:
    """Puts the series' own namespace back in `namespace`."""
    return f'label_replace({expression}, "namespace", "${{1}}", "exported_namespace", "(.+)")'


@dataclass(frozen=True)
class Series:
    metric: Metric
    # A replica's numbers count only while it is current on these.
    sources: tuple[Resource, ...] = ()
    matchers: tuple[str, ...] = ()
    # The labels that a dashboard variable narrows.
    variables: tuple[str, ...] = ("namespace", "cluster_queue")
    # A job moves from one of its series to another, and replicas may see that at different moments.
    by_state: bool = False

    @property
    def labels(self) -> tuple[str, ...]:
        """All others come from the scrape, and tell replicas apart."""
        return self.metric.labels

    def where(self, *matchers: str) -> "Series":
        return replace(self, matchers=self.matchers + matchers)

    def in_every_namespace(self) -> "Series":
        return replace(self, variables=("cluster_queue",))

    def now(self) -> str:
        return self._once()

    def age(self) -> str:
        """Seconds since a timestamp."""
        return f"time() - {self._once()}"

    def per_minute(self) -> str:
        return "60 * " + self._once(lambda series: f"rate({series}[$__rate_interval])")

    def rise(self, window: str) -> str:
        return f"round({self._once(lambda series: f'increase({series}[{window}])')})"

    def or_zero(self, total: str) -> str:
        """Zero where nothing matches, but only while a replica can see: silence must not read as health."""
        return f"{total} or 0 * count({seeing(*self.sources)})"

    def _once(self, function: Callable[[str], str] = str) -> str:
        narrowed = set(self.variables) & set(self.labels)
        queue = ['cluster_queue=~"$queue"'] if "cluster_queue" in narrowed else []

        def read(*namespace: str) -> str:
            return function(selector(self.metric, *namespace, *queue, *self.matchers))

        expression = read()
        if "namespace" in self.labels:
            expression = with_own_namespace(in_namespaces(read) if "namespace" in narrowed else expression)
        if self.by_state:
            expression += f" and on {_REPLICA_AND_NAMESPACE} ({self._one_replica()})"
        elif self.sources:
            expression += f" and on {REPLICA} ({seeing(*self.sources)})"
        return f"max by {by(*self.labels)} ({expression})"

    def _one_replica(self) -> str:
        """For each namespace, since exporters may share a cluster's namespaces out."""
        having = f"group by {_REPLICA_AND_NAMESPACE} ({with_own_namespace(selector(self.metric))})"
        return f"topk by {by('namespace')} (1, {having} and on {REPLICA} ({seeing(*self.sources)}))"
