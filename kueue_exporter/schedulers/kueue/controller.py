"""Kueue's controller, as its leader Lease shows it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from kueue_exporter.base.text import shell_command
from kueue_exporter.base.times import Clock, parse_time
from kueue_exporter.core.codes import Trouble
from kueue_exporter.core.scheduler import Explanation, Finding, Series, Subject
from kueue_exporter.core.troubles import TROUBLES
from kueue_exporter.kube.informer.store import AnyStore, Need, Store
from kueue_exporter.kube.resource import Scope
from kueue_exporter.schedulers.kueue import api

# The leader renews every 2 s, and its Lease is good for 15.
_LEASE_SECONDS = 15
# A failover takes well under this.
_FAILOVER_SECONDS = 120


class Lease(NamedTuple):
    renewed: int
    namespace: str


class Controller:
    """`on_found` gets the namespace of a Lease that is not where it was expected."""

    def __init__(self, namespace: str, on_found: Callable[[str], None]) -> None:
        self._on_found = on_found
        self._missing_since: float | None = None
        self.watch(namespace, api.LEADER_LEASE)

    def watch(self, namespace: str, name: str) -> None:
        self._namespace, self._name = namespace, name
        # The chart's role names only the default Lease.
        need = Need.ESSENTIAL if name == api.LEADER_LEASE else Need.IF_PERMITTED
        self.leases = Store(api.LEASES, api.Lease, _read, Scope((namespace,), name), need=need)
        self._elsewhere = Store(
            api.LEASES, api.Lease, _read, Scope(name=name), self._found_elsewhere, need=Need.IF_PERMITTED
        )

    def stores(self) -> Iterator[AnyStore]:
        yield self.leases
        if self._holder is self._elsewhere:
            yield self._elsewhere

    @property
    def renewed(self) -> int | None:
        return lease.renewed or None if (lease := self._lease) else None

    def down_since(self) -> int | None:
        return self.renewed if self._lease_age() > _FAILOVER_SECONDS else None

    def review(self) -> None:
        if self._lease:
            self._missing_since = None
        elif self._missing_since is None and self._is_missing:
            self._missing_since = Clock.now()

    def finding(self) -> Finding | None:
        if (age := self._lease_age()) <= _LEASE_SECONDS or not (lease := self._lease):
            return None
        explanation = Explanation(
            "Kueue's controller has stopped renewing its leader Lease, so nothing is being admitted.",
            "Look at its Pods and their logs.",
            shell_command("kubectl -n {namespace} get pods", namespace=lease.namespace),
        )
        return Finding(
            Trouble.CONTROLLER_DOWN,
            Subject("Lease", lease.namespace, self._name),
            explanation,
            self.renewed,
            series=(Series(Trouble.CONTROLLER_DOWN),),
            sources=(self._holder,),
            premature=age < TROUBLES[Trouble.CONTROLLER_DOWN].duration,
        )

    def lease_not_found(self) -> Finding | None:
        if self._missing_since is None or self._lease:
            return None
        where = "in any namespace" if self._elsewhere.listed else f"in {self._namespace}"
        problem = "may not be read" if self.leases.declined else f"is not {where}"
        explanation = Explanation(
            f"Kueue is installed, but its leader Lease {problem}, so nothing shows whether it is running.",
            "Check that Kueue runs with leader election on, that --kueue-namespace names its namespace, "
            "and that the exporter may list and watch the Lease.",
            ("kubectl get leases --all-namespaces",),
        )
        return Finding(
            Trouble.LEASE_NOT_FOUND,
            Subject("Lease", self._namespace, self._name),
            explanation,
            self._missing_since,
            series=(Series(Trouble.LEASE_NOT_FOUND),),
            sources=tuple(store for store in self.stores() if not store.declined),
            premature=Clock.now() - self._missing_since < TROUBLES[Trouble.LEASE_NOT_FOUND].duration,
        )

    @property
    def _holder(self) -> Store[api.Lease, Lease]:
        """The store in which the Lease is looked for."""
        absent = self.leases.listed and self.leases.get(self._name, self._namespace) is None
        return self._elsewhere if absent else self.leases

    @property
    def _lease(self) -> Lease | None:
        return max(self._holder.records(), default=None)

    @property
    def _is_missing(self) -> bool:
        return all(store.up or store.declined for store in self.stores())

    def _found_elsewhere(self, *_: object) -> None:
        if lease := self._lease:
            self._on_found(lease.namespace)

    def _lease_age(self) -> float:
        """As of our last contact, so that our own outage is not blamed on Kueue. Files have no such time."""
        seen = self._holder.last_contact
        return (Clock.now() if self._holder.up else seen) - self.renewed if seen and self.renewed else 0


def _read(lease: api.Lease) -> Lease:
    return Lease(parse_time(lease.spec.renew_time) or 0, lease.metadata.namespace)
