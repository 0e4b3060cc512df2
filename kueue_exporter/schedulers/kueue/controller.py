"""Kueue's controller, as its leader Lease shows it."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from kueue_exporter.base.text import shell_command
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.informer.objects import Need, Objects
from kueue_exporter.kube.informer.store import Store
from kueue_exporter.kube.resource import Scope
from kueue_exporter.model.codes import Attention, Cause, Detail, Trouble
from kueue_exporter.model.findings import Explanation, Finding, Series, Subject
from kueue_exporter.model.troubles import TROUBLES
from kueue_exporter.model.verdicts import Verdict, Verdicts
from kueue_exporter.schedulers.kueue import api

# The leader renews every 2 s, and its Lease is good for 15.
_LEASE_SECONDS = 15
# A failover takes well under this.
_FAILOVER_SECONDS = 120


class Lease(NamedTuple):
    renewed: int
    namespace: str


class LeaseObjects(NamedTuple):
    # Where it is expected.
    namespace: str
    name: str
    # That place, and then every namespace if it is not there.
    searched: tuple[Objects[Lease], ...]


class LeaseStores:
    def __init__(self, namespace: str, name: str) -> None:
        self.namespace, self.name = namespace, name
        # The chart's role names only the default Lease.
        need = Need.ESSENTIAL if name == api.LEADER_LEASE else Need.IF_PERMITTED
        here, anywhere = Scope((namespace,), name), Scope(name=name)
        self._expected = Store(api.LEASES, api.Lease, _read, here, need=need, heartbeat=True)
        self._elsewhere = Store(
            api.LEASES, api.Lease, _read, anywhere, need=Need.IF_PERMITTED, heartbeat=True
        )

    def wanted(self) -> Iterator[Store[api.Lease, Lease]]:
        yield self._expected
        if self._expected.listed and self._expected.get(self.name, self.namespace) is None:
            yield self._elsewhere

    @property
    def lease(self) -> Lease | None:
        *_, store = self.wanted()
        return max(store.records(), default=None)

    @property
    def found_elsewhere(self) -> str | None:
        return lease.namespace if (lease := self.lease) and lease.namespace != self.namespace else None

    def snapshot(self) -> LeaseObjects:
        return LeaseObjects(self.namespace, self.name, tuple(store.objects() for store in self.wanted()))


class Controller:
    """`missing_since` is what the last evaluation left."""

    def __init__(self, leases: LeaseObjects, missing_since: float | None, now: float) -> None:
        self._leases, self._now, holder = leases, now, leases.searched[-1]
        self._lease = lease = max(holder.records(), default=None)
        self.renewed = lease.renewed or None if lease else None
        is_missing = all(source.up or source.declined for source in leases.searched)
        self.missing_since = None if lease else missing_since or (now if is_missing else None)
        # As of our last contact, so that our own outage is not blamed on Kueue. Files have no such time.
        seen = holder.last_contact
        age = (now if holder.up else seen) - self.renewed if seen and self.renewed else 0
        self.down_since = self.renewed if age > _FAILOVER_SECONDS else None
        self.down = self._down(lease, age) if lease and age > _LEASE_SECONDS else None

    def findings(self) -> Iterator[Finding]:
        if self.down:
            yield self.down
        if self.missing_since is not None:
            yield self._lease_not_found(self.missing_since)

    def revise(self, verdicts: Verdicts) -> Verdicts:
        """While it is down, that is why every Workload waits."""
        if self.down_since is None:
            return verdicts
        return verdicts.revised(waits_for_kueue, lambda _, each: replace(each, detail=Detail.CONTROLLER_DOWN))

    def _down(self, lease: Lease, age: float) -> Finding:
        explanation = Explanation(
            "Kueue's controller has stopped renewing its leader Lease, so nothing is being admitted.",
            "Look at its Pods and their logs.",
            shell_command("kubectl -n {namespace} get pods", namespace=lease.namespace),
        )
        return Finding(
            Trouble.CONTROLLER_DOWN,
            Subject("Lease", lease.namespace, self._leases.name),
            explanation,
            self.renewed,
            series=(Series(Trouble.CONTROLLER_DOWN),),
            sources=self._leases.searched[-1:],
            premature=age < TROUBLES[Trouble.CONTROLLER_DOWN].duration,
        )

    def _lease_not_found(self, since: float) -> Finding:
        namespace, name, (expected, *elsewhere) = self._leases
        where = "in any namespace" if elsewhere and elsewhere[0].listed else f"in {namespace}"
        problem = "may not be read" if expected.declined else f"is not {where}"
        explanation = Explanation(
            f"Kueue is installed, but its leader Lease {problem}, so nothing shows whether it is running.",
            "Check that Kueue runs with leader election on, that --kueue-namespace names its namespace, "
            "and that the exporter may list and watch the Lease.",
            ("kubectl get leases --all-namespaces",),
        )
        return Finding(
            Trouble.LEASE_NOT_FOUND,
            Subject("Lease", namespace, name),
            explanation,
            since,
            series=(Series(Trouble.LEASE_NOT_FOUND),),
            sources=tuple(source for source in self._leases.searched if not source.declined),
            premature=self._now - since < TROUBLES[Trouble.LEASE_NOT_FOUND].duration,
        )


def waits_for_kueue(verdict: Verdict) -> bool:
    return verdict.attention is Attention.WAITING and verdict.cause is not Cause.PODS_NOT_READY


def _read(lease: api.Lease) -> Lease:
    return Lease(parse_time(lease.spec.renew_time) or 0, lease.metadata.namespace)
