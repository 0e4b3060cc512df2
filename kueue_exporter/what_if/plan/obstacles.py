"""What keeps a pending Workload out, however much quota is free, told from the queues as they are.

Kueue's message on a Workload is about the queues as they were, so it counts only for what we cannot see.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

import msgspec

from kueue_exporter.base.text import some_of
from kueue_exporter.kube.informer.objects import Key
from kueue_exporter.model.bugs import Bugs
from kueue_exporter.model.codes import ADMITTED, ATTENTION_OF_CODE, HOLDING_QUOTA, PENDING, Code
from kueue_exporter.model.job import Ask, Fact, FlavorResource, Job
from kueue_exporter.model.verdicts import Verdicts
from kueue_exporter.nodes.placement import Placement
from kueue_exporter.schedulers.kueue.api import LabelSelector
from kueue_exporter.schedulers.kueue.check.answers import Answer, CannotJudge
from kueue_exporter.schedulers.kueue.check.capacity import check_size
from kueue_exporter.schedulers.kueue.queues.causes import BLAMES_A_QUEUE
from kueue_exporter.schedulers.kueue.queues.flavors import why_not_eligible
from kueue_exporter.schedulers.kueue.queues.outdated import what_changed
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue, Reservation
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.queues.usage import FOR_QUOTA, QuotaUsage, usage_of
from kueue_exporter.schedulers.kueue.sources import KueueObjects
from kueue_exporter.what_if.plan.model import Effect

NAME_LABEL = "kubernetes.io/metadata.name"
DRAIN = "HoldAndDrain"
_REFUSALS = BLAMES_A_QUEUE | {
    Code.EXCEEDS_QUOTA,
    Code.NO_MATCHING_FLAVOR,
    Code.RESOURCE_UNAVAILABLE,
    Code.NAMESPACE_NOT_ELIGIBLE,
}
_IN_LINE = FOR_QUOTA | {Code.NO_DECISION, Code.PREEMPTED, Code.EVICTED, Code.PODS_READY_TIMEOUT}


class Obstacle(NamedTuple):
    effect: Effect
    # What Kueue would say of it.
    code: Code
    summary: str
    resource: str | None = None


def selects(selector: LabelSelector | None, namespace: str, labels: dict[str, str] | None) -> bool | None:
    """None where it takes labels that cannot be seen."""
    if selector is None:
        return False
    keys = {*selector.match_labels, *(each.key for each in selector.match_expressions)}
    if labels is None and keys - {NAME_LABEL}:
        return None
    return selector.matches({**(labels or {}), NAME_LABEL: namespace})


class Obstacles:
    """`with_quota` are resources that a queue covers before or after, so that Kueue counts them."""

    def __init__(self, objects: KueueObjects, with_quota: set[str]) -> None:
        self.objects, self._with_quota = objects, with_quota
        self.queues = Queues(
            objects.local_queues,
            objects.cluster_queues,
            objects.cohorts,
            objects.checks,
            objects.namespace_labels,
        )
        self._usage = QuotaUsage(Verdicts(objects.workloads, {}, Bugs()), self.queues, objects.flavors)
        self._on_routes: dict[tuple[str, str, Code], tuple[Obstacle, ...] | None] = {}
        self._of_asks: dict[tuple[str, Ask, str | None], Obstacle | None] = {}

    def of(self, job: Job) -> tuple[Obstacle, ...] | None:
        """In the order in which Kueue would meet them. None where its queues cannot be seen."""
        key = job.namespace, job.local_queue, job.diagnosis.code
        if key not in self._on_routes:
            self._on_routes[key] = self._on_route(*key)
        found, queue = self._on_routes[key], self.queue_of(job)
        # Of a job that grows, Kueue weighs only the increase.
        if found is None or queue is None or job.diagnosis.replaces:
            return found
        asked = queue.name, job.ask, job.diagnosis.resource
        if asked not in self._of_asks:
            self._of_asks[asked] = self._uncovered(queue, job) or self._too_much(queue, job.ask)
        misfit = self._of_asks[asked] or self._only_kueue_knows(queue, job)
        return (*found, misfit) if misfit else found

    def queue_of(self, job: Job) -> ClusterQueue | None:
        return self.queues.cluster.get(self.queues.route(job.namespace, job.local_queue).cluster_queue)

    def takes_quota_from(self, job: Job) -> Obstacle | None:
        """For one that holds quota. Until it is admitted, any stop or deletion of its queues does."""
        local = self.queues.local.get(job.local_queue, job.namespace)
        queue = self.queues.cluster.get(job.cluster_queue)
        if job.diagnosis.phase is not ADMITTED:
            if not (local and queue) or local.stopped or queue.stopped or queue.terminating:
                return next(
                    iter(self._on_route(job.namespace, job.local_queue, Code.NO_DECISION) or ()), None
                )
        elif queue and queue.stop_policy == DRAIN:
            return _drained(f"ClusterQueue {queue.name}")
        elif local and local.drains:
            return _drained(f"LocalQueue {local.name}")
        return None

    def once_kueue_has_looked(self) -> KueueObjects:
        """With what Kueue would say of each pending Workload, and without those that lose their quota."""
        changed: dict[Key, Job] = {}
        released: list[Key] = []
        freed: defaultdict[str, Counter[FlavorResource]] = defaultdict(Counter)
        for key, job in self.objects.workloads.items():
            diagnosis = job.diagnosis
            if diagnosis.phase in HOLDING_QUOTA and not diagnosis.released:
                if not self.takes_quota_from(job):
                    continue
                released.append(key)
                if (queue := self.queues.cluster.get(job.cluster_queue)) and not diagnosis.variant:
                    for where, amount in usage_of(job, queue):
                        freed[queue.name][where] += amount
            elif diagnosis.phase is PENDING and diagnosis.in_queue and (found := self.of(job)) is not None:
                code = found[0].code if found else Code.NO_DECISION
                outdated = diagnosis.code in _REFUSALS or (found and diagnosis.code in _IN_LINE)
                if outdated and code is not diagnosis.code:
                    changed[key] = _with_code(job, code, found[0].resource if found else None)
        queues = {
            key: replace(queue, reservations=left)
            for key, queue in self.queues.cluster.items()
            if (left := _reservations(queue, freed[queue.name])) != queue.reservations
        }
        if not (changed or released or queues):
            return self.objects
        return replace(
            self.objects,
            workloads=self.objects.workloads.with_records(changed, released),
            cluster_queues=self.objects.cluster_queues.with_records(queues),
        )

    def _on_route(self, namespace: str, name: str, said: Code) -> tuple[Obstacle, ...] | None:
        route = self.queues.route(namespace, name)
        local, queue = self.queues.local.get(name, namespace), self.queues.cluster.get(route.cluster_queue)
        if route.local_queue_gone or (local is None and said is Code.LOCAL_QUEUE_MISSING):
            words = f"Its LocalQueue {name} would not exist."
            return (Obstacle(Effect.LOSES_QUEUE, Code.LOCAL_QUEUE_MISSING, words),)
        if route.cluster_queue_gone or (queue is None and said is Code.CLUSTER_QUEUE_MISSING):
            words = f"Its ClusterQueue {route.cluster_queue} would not exist."
            return (Obstacle(Effect.LOSES_QUEUE, Code.CLUSTER_QUEUE_MISSING, words),)
        if local is None or queue is None:
            return None
        found, its = [], f"Its ClusterQueue {queue.name} would"
        if route.terminating:
            found.append(Obstacle(Effect.LOSES_QUEUE, Code.CLUSTER_QUEUE_INACTIVE, f"{its} be deleted."))
        elif route.fault:
            why = "be under a cycle of Cohorts" if route.cycle else "be inactive"
            found.append(Obstacle(Effect.STOPPED, Code.CLUSTER_QUEUE_INACTIVE, f"{its} {why}."))
        elif local.stopped:
            words = f"Its LocalQueue {name} would be stopped."
            found.append(Obstacle(Effect.STOPPED, Code.LOCAL_QUEUE_INACTIVE, words))
        elif queue.stopped:
            found.append(Obstacle(Effect.STOPPED, Code.CLUSTER_QUEUE_INACTIVE, f"{its} be stopped."))
        selected = selects(queue.namespace_selector, namespace, self.objects.namespace_labels.get(namespace))
        if selected is False or (selected is None and said is Code.NAMESPACE_NOT_ELIGIBLE):
            words = f"{its} not select namespace {namespace}."
            found.append(Obstacle(Effect.LOSES_QUEUE, Code.NAMESPACE_NOT_ELIGIBLE, words))
        return tuple(found)

    def needs_quota(self, resource: str) -> bool:
        config = self.objects.config
        ignored = config.ignores_undeclared_resources or resource.startswith(
            config.excluded_resource_prefixes
        )
        transformed = any(each.input == resource for each in config.transformations)
        return not ignored and resource != "pods" and not transformed

    def _uncovered(self, queue: ClusterQueue, job: Job) -> Obstacle | None:
        asked = {resource for amounts in job.ask.minimums for resource, amount in amounts if amount}
        uncovered = set(filter(self.needs_quota, asked - {quota.resource for quota in queue.quotas}))
        if not self.objects.config.namespace:
            # Kueue's configuration, which cannot be seen, may exclude any other.
            uncovered &= {*self._with_quota, job.diagnosis.resource}
        if not uncovered:
            return None
        words = f"Asks for {some_of(uncovered)}, which ClusterQueue {queue.name} would not cover."
        return Obstacle(Effect.NEVER_FITS, Code.RESOURCE_UNAVAILABLE, words, min(uncovered))

    def _too_much(self, queue: ClusterQueue, ask: Ask) -> Obstacle | None:
        node, demand = self._usage.node(queue.name), self._usage.demands(queue.name)(ask)
        if not all(demand):
            words = f"No flavor of ClusterQueue {queue.name} would take it: {self._refusals(queue, ask)}."
            return Obstacle(Effect.NEVER_FITS, Code.NO_MATCHING_FLAVOR, words)
        try:
            if node:
                check_size(node, demand)
        except Answer as never:
            return Obstacle(Effect.NEVER_FITS, Code.EXCEEDS_QUOTA, never.summary)
        except CannotJudge:
            pass  # Too many ways to try, any of which may fit.
        return None

    def _refusals(self, queue: ClusterQueue, ask: Ask) -> str:
        refusals = {
            f"{flavor.name} {why}"
            for amounts, placement in zip_longest(ask.minimums, ask.placements[: len(ask.minimums)])
            for quota in queue.quotas
            if dict(amounts).get(quota.resource)
            and (flavor := self.objects.flavors.get(quota.flavor))
            and (why := why_not_eligible(flavor, placement or Placement()))
        }
        return "; ".join(sorted(refusals)[:3])

    def _only_kueue_knows(self, queue: ClusterQueue, job: Job) -> Obstacle | None:
        """A refusal that rests on a topology request, unseen flavors or cohorts, or a default request."""
        diagnosis = job.diagnosis
        if diagnosis.code is Code.NO_MATCHING_FLAVOR:
            seen = all(self.objects.flavors.get(quota.flavor) for quota in queue.quotas)
            stands = not seen or "opology" in (diagnosis.evidence.message or "")
        elif diagnosis.code is Code.EXCEEDS_QUOTA:
            weighed = {resource for amounts in job.ask.minimums for resource, _ in amounts}
            seen = bool(self._usage.node(queue.name)) and weighed.issuperset(dict(job.requests))
            stands = not (seen or what_changed(diagnosis, self.queues.route(job.namespace, job.local_queue)))
        else:
            return None
        words = f"Kueue has found that it does not fit ClusterQueue {queue.name}."
        return Obstacle(Effect.NEVER_FITS, diagnosis.code, words) if stands else None


def _reservations(queue: ClusterQueue, freed: Counter[FlavorResource]) -> tuple[Reservation, ...]:
    return tuple(
        each._replace(total=max(each.total - freed[FlavorResource(each.flavor, each.resource)], 0))
        for each in queue.reservations
    )


def _drained(queue: str) -> Obstacle:
    return Obstacle(Effect.EVICTED, Code.EVICTED, f"Would be evicted, since {queue} would be drained.")


def _with_code(job: Job, code: Code, resource: str | None) -> Job:
    diagnosis = msgspec.structs.replace(
        job.diagnosis,
        code=code,
        attention=ATTENTION_OF_CODE[code],
        evidence=Fact(code),
        blocker=None,
        stale=False,
        bypassed=False,
        resource=resource,
    )
    return msgspec.structs.replace(job, diagnosis=diagnosis)
