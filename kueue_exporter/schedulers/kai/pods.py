"""What its Pods add to a PodGroup's diagnosis."""

import re

from msgspec.structs import replace

from kueue_exporter.kube.informer.objects import Key, Objects, SourceHealth
from kueue_exporter.model.bugs import Bugs
from kueue_exporter.model.codes import ADMITTED, FINISHED, Attention, Code, Detail
from kueue_exporter.model.findings import Explanation, Pods
from kueue_exporter.model.job import POD_GROUP, Admission, Diagnosis, Fact, FromPods, Job
from kueue_exporter.model.mentions import quoted
from kueue_exporter.model.observations import PATIENCE_SECONDS, Observation
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.examination import examine
from kueue_exporter.nodes.faults import Expected, Fault, find_fault
from kueue_exporter.nodes.links import Link, link
from kueue_exporter.nodes.observe.observer import Observer
from kueue_exporter.nodes.observe.owners import Target
from kueue_exporter.nodes.observed_advice import describe_with
from kueue_exporter.nodes.pod_counts import count_pods, running_since
from kueue_exporter.nodes.pods import Pod, Stage
from kueue_exporter.nodes.postmortems import Postmortems
from kueue_exporter.schedulers.kai import gangs

# KAI's own reasons for these outweigh anything that the nodes can tell.
_OF_THE_QUEUE = frozenset({Code.CLUSTER_QUEUE_MISSING, Code.EXCEEDS_QUOTA})
# Waiting will not cure these.
_LASTING = frozenset(
    {
        Detail.PODS_REFUSED,
        Detail.VOLUME_UNAVAILABLE,
        Detail.NO_MATCHING_NODE,
        Detail.POD_TOO_LARGE,
        Detail.NODES_UNAVAILABLE,
        Detail.NODE_TAINT,
        Detail.PODS_GATED,
        Detail.UNEXPLAINED,
    }
)
# KAI queues by the nodes themselves, so these are its ordinary way to wait.
_BUSY = frozenset({Detail.NODES_FRAGMENTED, Detail.NODES_FULL})
# The Topology or its level does not exist, or the constraint is not one that we read.
_NOT_ABOUT_ROOM = re.compile(r"does not exist|does not contain a level|subgroup|sub-group")
_BESIDES_ROOM = re.compile(r"claim|pod (anti-)?affinity|topology spread|free ports")


class PodGroupPods:
    """`pod_groups` are those given, with what their Pods add. `workloads` are Kueue's."""

    def __init__(
        self, pod_groups: Objects[Job], cluster: Cluster, workloads: SourceHealth, bugs: Bugs
    ) -> None:
        self.cluster, self._observer = cluster, Observer(cluster)
        self.faults: dict[Key, Fault] = {}
        self._own, self._workloads = pod_groups, workloads
        self.postmortems = Postmortems(cluster, pod_groups)
        changed = {}
        for key, job in pod_groups.items():
            with bugs.of(pod_groups, job):
                diagnosis = replace(self._with_pods(job), has_workload=self._has_workload(job))
                if diagnosis != job.diagnosis:
                    changed[key] = replace(job, diagnosis=diagnosis)
        self.pod_groups = pod_groups.with_records(changed)

    def running_since(self, job: Job) -> int | None:
        return running_since(self.cluster, pod_links(job), job.admission.pods) if job.admission else None

    def count(self, job: Job) -> Pods | None:
        if not (job.admission and self.cluster.pods.is_current(job.namespace)):
            return None
        fault = self.faults.get((job.namespace, job.name))
        return count_pods(self.cluster, pod_links(job), job.admission.pods, fault)

    def observe(self, job: Job) -> list[Observation]:
        fault, own = (
            self.faults.get((job.namespace, job.name)),
            (self._own.get(job.name, job.namespace) or job).diagnosis,
        )
        target = Target.of(job, pod_links(job), own.since or 0, job.diagnosis.phase is ADMITTED)
        return self._observer.observe(
            target, fault.fit if fault else None, [fault.lead] if fault and fault.lead else []
        )

    def _has_workload(self, job: Job) -> bool:
        """Kueue's marks mean nothing in a cluster without Kueue."""
        if self._workloads.installed is False:
            return False
        pods = self.cluster.pods_of(pod_links(job))
        return job.diagnosis.has_workload or any(pod.has_workload for pod in pods)

    def _with_pods(self, job: Job) -> Diagnosis:
        key, own = (job.namespace, job.name), job.diagnosis
        if not (job.admission and self.cluster.pods.is_current(job.namespace)):
            return own
        links = pod_links(job)
        live = self.live_pods(job)
        # A PodGroup's status counts requests, so it does not show Pods that make none.
        if not job.requests and any(pod.node for pod in live):
            own = Diagnosis(ADMITTED, Code.ADMITTED, Attention.NONE, Fact(Code.ADMITTED), None)
        elif not (job.requests or live) and own.awaiting_admission:
            own = Diagnosis(own.phase, Code.NO_DECISION, Attention.NONE, Fact(Code.NO_DECISION), None)
        if own.phase is FINISHED:
            return replace(own, outcome=self.postmortems.outcome_of_pods(job))
        has_pods = own.phase is ADMITTED or own.awaiting_admission
        expected = Expected(links, job.admission.pods, own.since or 0)
        fault = find_fault(self.cluster, expected) if has_pods else None
        if has_pods and not (fault and fault.detail is Detail.PODS_MISSING):
            fault = examine(self._observer, job, expected, fault, own.phase is ADMITTED)
        if fault:
            self.faults[key] = fault
        # KAI counts a PodGroup's Pods itself, so with none it is only behind.
        if fault is None or fault.detail is Detail.PODS_MISSING:
            return own
        if own.phase is ADMITTED:
            from_pods = FromPods(fault.detail, fault.attention)
            return replace(own, pods_not_ready=True, since=fault.since, from_pods=from_pods)
        if obstacle := self._obstacle(own, job.admission, live, fault):
            return replace(own, from_pods=FromPods(obstacle.detail, obstacle.attention))
        return replace(own, from_pods=_while_pending(own, fault, self.cluster.now))

    def explain(self, job: Job, plain: Explanation, quoting: bool) -> Explanation:
        fault = self.faults.get((job.namespace, job.name))
        if fault is None and quoting and job.diagnosis.phase is ADMITTED:
            return self._with_those_left_out(job, plain)
        if fault is None or job.diagnosis.from_pods is None:
            return plain
        own, live = (self._own.get(job.name, job.namespace) or job).diagnosis, self.live_pods(job)
        if job.admission and (obstacle := self._obstacle(own, job.admission, live, fault)):
            words = obstacle.words
            return Explanation(words.sentence(""), words.advice, words.commands + plain.commands)
        words = describe_with(self.cluster, job.namespace, fault, self.observe(job))
        opening = "Has been given nodes, and " if job.diagnosis.phase is ADMITTED else ""
        advice = plain.advice if fault.detail in _BUSY else words.advice
        return Explanation(words.sentence(opening, quoting), advice, words.commands)

    def _with_those_left_out(self, job: Job, plain: Explanation) -> Explanation:
        """It has its minMember, which may or may not be all that it needs."""
        left = [pod for pod in self.live_pods(job) if pod.stage is Stage.UNSCHEDULABLE]
        if not left:
            return plain
        said = quoted(min(left, key=lambda pod: pod.name).report.message.rstrip("."))
        return plain._replace(
            summary=f"{plain.summary} It is without {len(left):,} of its Pods, beyond its minMember: {said}.",
            advice="If it needs them all, make room for them or ask for fewer, and raise minMember.",
        )

    def live_pods(self, job: Job) -> list[Pod]:
        pods = self.cluster.pods_of(pod_links(job))
        return [pod for pod in pods if not (pod.ended or pod.deleted)]

    def _obstacle(
        self, own: Diagnosis, admission: Admission, live: list[Pod], fault: Fault
    ) -> gangs.Obstacle | None:
        if not own.awaiting_admission or own.code in _OF_THE_QUEUE or fault.detail in _LASTING:
            return None
        if 0 < len(live) < admission.pods:
            return gangs.incomplete(live, admission.pods)
        unexplained = _NOT_ABOUT_ROOM.search(own.evidence.message or "")
        if unexplained or not self.cluster.sees_every_node:
            return None
        found = gangs.too_large(self.cluster, live, admission)
        if not found and admission.level and own.evidence.code is Code.TOPOLOGY_PLACEMENT_FAILED:
            return gangs.busy_topology(admission.level)
        return found


def _while_pending(own: Diagnosis, fault: Fault, now: float) -> FromPods | None:
    if own.code in _OF_THE_QUEUE:
        return None
    if fault.detail in _LASTING:
        return FromPods(fault.detail, fault.attention)
    # The nodes have room, and KAI gives another reason too.
    has_room = (
        fault.detail is Detail.UNSCHEDULABLE and fault.fit and now - (own.since or now) >= PATIENCE_SECONDS
    )
    if has_room and fault.pod and _BESIDES_ROOM.search(fault.pod.report.message):
        return FromPods(fault.detail, Attention.UNKNOWN)
    for_nodes = own.evidence.reason == "PodSchedulingErrors" and own.code is Code.INSUFFICIENT_QUOTA
    return FromPods(fault.detail) if for_nodes and fault.detail in _BUSY else None


def pod_links(job: Job) -> list[Link]:
    return [link(job.namespace, POD_GROUP, job.name)]
