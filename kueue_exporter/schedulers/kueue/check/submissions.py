"""The Workload that a job would become, and whatever would stop it before it competes for quota."""

from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from kueue_exporter.model.checks import Outcome
from kueue_exporter.model.codes import PENDING, Attention, Cause, Code
from kueue_exporter.model.job import WORKLOAD, Ask, Diagnosis, Fact, Job
from kueue_exporter.model.mentions import job_name
from kueue_exporter.schedulers.kueue.check import (
    after_quota,
    capacity,
    nodes,
    resource_quotas,
    route,
    webhook,
)
from kueue_exporter.schedulers.kueue.check.answers import Answer, CannotJudge, never
from kueue_exporter.schedulers.kueue.check.manifests import PREFIX, Manifest
from kueue_exporter.schedulers.kueue.check.requests import Pods, pods_of
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue
from kueue_exporter.schedulers.kueue.queues.first_verdict import first_verdict
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue
from kueue_exporter.schedulers.kueue.words import pending, summary

# Its name may be taken, or be in the file twice. No real name has this character.
_NUMBERED = "~"
_SUBMITTED = Diagnosis(
    PENDING,
    Code.NO_DECISION,
    Attention.WAITING,
    Fact(Code.NO_DECISION),
    None,
    awaiting_admission=True,
    in_queue=True,
)
_NEVER_FITS = replace(_SUBMITTED, attention=Attention.ACTION_NEEDED)


def name_of(job: Job) -> str:
    """For a sentence."""
    return job_name(job.namespace, job.name.partition(_NUMBERED)[0])


class Submission(NamedTuple):
    # One for each replica.
    workloads: list[Job]
    queue: ClusterQueue
    pod_sets: list[Pods]
    manifest: Manifest
    # Why it can never fit. It takes a place in its queue all the same.
    refusal: Answer | None = None


class Submissions:
    def __init__(self, kueue: CheckingKueue, since_0_20: bool, most_replicas: int) -> None:
        self._most_replicas = most_replicas
        self._kueue, self._since_0_20 = kueue, since_0_20
        self._adds_tolerations = nodes.is_managed(kueue.cluster)
        self._namespaces_in: dict[str, set[str]] = {}

    def of(
        self, manifest: Manifest, namespace: str, index: int, notes: list[str]
    ) -> Submission | Answer | CannotJudge:
        try:
            return self._submit(manifest, namespace, index, notes)
        except (Answer, CannotJudge) as obstacle:
            return obstacle.with_traceback(None)

    def _submit(self, manifest: Manifest, namespace: str, index: int, notes: list[str]) -> Submission:
        """In the order in which Kueue would meet each obstacle."""
        kueue = self._kueue
        local = route.local_queue_of(kueue, manifest, namespace)
        route.check_managed(kueue, manifest, namespace)
        webhook.validate(kueue.config, manifest, notes)
        priority = route.priority_of(kueue, manifest, self._since_0_20, notes)
        queue = route.cluster_queue_of(kueue, local)
        name = f"{manifest.name}{_NUMBERED}{index}"
        # The UID puts it behind the others of its second, and keeps the order of the file.
        job = Job(WORKLOAD, namespace, name, f"~{index:09}", _SUBMITTED, None, local.name)
        job = replace(job, priority=priority, queued_since=int(kueue.result.now) + 1)
        verdict = first_verdict(kueue.queues, job)
        said = summary.explain(kueue.queues, job, verdict, None, quoting=True)
        if verdict.attention is Attention.ACTION_NEEDED:
            said = pending.refine(kueue.queues, job, verdict, said, quoting=True)
            raise never(said.summary, said.advice)
        route.check_namespace_selector(kueue, queue, namespace, self._has_run(namespace, queue))
        pod_sets = pods_of(kueue, manifest, namespace, self._since_0_20, self._adds_tolerations, notes)
        if not manifest.replicas:
            raise Answer(Outcome.FITS_NOW, "Has no replicas, so it asks for nothing.")
        resource_quotas.check_limits(kueue, manifest, namespace, [(pods, pods.fewest) for pods in pod_sets])
        node = kueue.result.usage.node(queue.name)
        if node is None:
            raise CannotJudge(f"not all of cohort {queue.cohort} can be seen")
        minimums = tuple(pods.total(pods.fewest) for pods in pod_sets)
        job = replace(job, ask=Ask(minimums, tuple(pods.placement for pods in pod_sets)))
        try:
            capacity.check_coverage(kueue, node, pod_sets)
            demands = [capacity.demand_for(kueue, node, pods, pods.fewest) for pods in pod_sets]
            capacity.check_size(node, tuple(chain.from_iterable(demands)))
        except Answer as refusal:
            job = replace(job, diagnosis=_NEVER_FITS)
            return Submission([job], queue, pod_sets, manifest, refusal.with_traceback(None))
        if kueue.flavors.installed is not False and not kueue.flavors.listed:
            raise CannotJudge("the ResourceFlavors, which decide what quota it can use, cannot be seen")
        after_quota.check_empty_nodes(kueue, queue, pod_sets, demands)
        if not manifest.active:
            raise never("It is deactivated: spec.active is false.", "Set spec.active to true.")
        if verdict.cause is Cause.QUEUE_STOPPED:
            raise Answer(Outcome.WAITS, said.summary, said.advice)
        if gate := manifest.metadata.annotations.get(f"{PREFIX}admission-gated-by"):
            words = f"Would wait for the admission gate {gate}."
            raise Answer(Outcome.WAITS, words, "Its controller lifts it.")
        more = range(1, min(manifest.replicas, self._most_replicas))
        others = (replace(job, name=f"{name}{_NUMBERED}{n}", uid=f"{job.uid}{n:09}") for n in more)
        return Submission([job, *others], queue, pod_sets, manifest)

    def _has_run(self, namespace: str, queue: ClusterQueue) -> bool:
        if queue.name not in self._namespaces_in:
            self._namespaces_in[queue.name] = {
                job.namespace for job in self._kueue.result.usage.holding(queue.name)
            }
        return namespace in self._namespaces_in[queue.name]
