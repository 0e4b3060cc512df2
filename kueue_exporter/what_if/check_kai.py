"""Whether a job for a KAI Queue would start."""

from collections import Counter
from collections.abc import Iterator

from kueue_exporter.base.text import counted, some_of
from kueue_exporter.kube.quantity import format_quantity
from kueue_exporter.model.checks import Outcome
from kueue_exporter.model.queue_status import QuotaStatus
from kueue_exporter.schedulers.kai import advice
from kueue_exporter.schedulers.kai.queues import KaiQueue, QueueTree
from kueue_exporter.schedulers.kai.quota import counted_as
from kueue_exporter.schedulers.kai.result import KaiResult
from kueue_exporter.schedulers.kueue.check import nodes, resource_quotas
from kueue_exporter.schedulers.kueue.check.answers import (
    Answer,
    CannotJudge,
    after_replicas,
    never,
    suggestion,
)
from kueue_exporter.schedulers.kueue.check.manifests import KAI_QUEUE_LABEL, Manifest
from kueue_exporter.schedulers.kueue.check.requests import Pods, pods_of
from kueue_exporter.schedulers.kueue.check.resource_quotas import ResourceQuotas, Sizes
from kueue_exporter.schedulers.kueue.check.route import DEFAULT_QUEUE
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue

_SCHEDULER, _DEFAULT_KAI_QUEUE = "kai-scheduler", "default-queue"
# From this priority on, a job cannot be preempted, and must stay within its Queue's quota.
_NOT_PREEMPTIBLE = 100
# The PriorityClasses that KAI installs.
_PRIORITIES = {"train": 50, "build-preemptible": 75, "build": 100, "inference": 125}
# KAI starts their Pods one by one, and those of other kinds all together.
_NO_GANG = ("Job", "Deployment", "StatefulSet")
# How many of a Job's Pods must start together.
_MIN_MEMBER = "kai.scheduler/batch-min-member"
_MOST_PODS = 1000


def is_for_kai(job: Manifest) -> bool:
    schedulers = {each.template.spec.scheduler_name for each in job.pod_sets}
    return (
        bool(_label(job, KAI_QUEUE_LABEL)) or _SCHEDULER in schedulers or any(map(is_for_kai, job.plain_pods))
    )


def skips_kueue(kueue: CheckingKueue, job: Manifest, namespace: str) -> bool:
    return is_for_kai(job) and not (job.local_queue or kueue.queues.local.get(DEFAULT_QUEUE, namespace))


def _label(job: Manifest, name: str) -> str:
    every = (job.metadata, *(each.template.metadata for each in job.pod_sets))
    return next(filter(None, (each.labels.get(name) for each in every)), "")


class KaiJudge:
    """Jobs are submitted one after another. Which of those that wait KAI would take first is not judged."""

    def __init__(self, kueue: CheckingKueue, kai: KaiResult | None) -> None:
        self._kueue, self._kai = kueue, kai
        self._resource_quotas = ResourceQuotas(kueue)
        # By Queue and resource.
        self._taken = Counter[tuple[str, str]]()

    def submit(self, job: Manifest, namespace: str, notes: list[str], stays: bool) -> Answer | CannotJudge:
        try:
            return self._submit(job, namespace, notes, stays)
        except (Answer, CannotJudge) as obstacle:
            return obstacle.with_traceback(None)

    def _submit(self, job: Manifest, namespace: str, notes: list[str], stays: bool) -> Answer | CannotJudge:
        kueue, name = self._kueue, _label(job, KAI_QUEUE_LABEL) or _DEFAULT_KAI_QUEUE
        if self._kai is None or not self._kai.tree.queues.listed:
            raise CannotJudge(f"KAI's Queue {name} cannot be seen")
        if {each.template.spec.scheduler_name for each in job.pod_sets} <= {"", "default-scheduler"}:
            raise never(
                f"It names Queue {name}, but KAI would ignore it, since its Pods have no schedulerName.",
                f"Set schedulerName to {_SCHEDULER} in each pod template.",
            )
        line = list(_line(self._kai.tree, name))
        if outage := self._kai.outage_of(name):
            raise Answer(Outcome.WAITS, outage.explanation.summary, outage.explanation.advice)
        if job.kai_unknown:
            raise CannotJudge(f"where KAI places a job with the annotation {job.kai_unknown} is not judged")
        pod_sets = pods_of(kueue, job, namespace, True, nodes.is_managed(kueue.cluster), notes)
        singly = _starts_singly(job, sum(pods.size for pods in pod_sets))
        gangs = job.replicas * (sum(pods.size for pods in pod_sets) if singly else 1)
        sizes = [(pods, 1 if singly else pods.size) for pods in pod_sets]
        resource_quotas.check_limits(kueue, job, namespace, sizes)
        asked, guaranteed = _asked(sizes), not self._is_preemptible(job)
        _check_size(line, asked, guaranteed)
        for pods, count in sizes if kueue.cluster.sees_every_node and kueue.cluster.nodes.records() else ():
            nodes.check_empty_nodes(kueue, pods._replace(fewest=count), [()])
        taken = self._taken if stays else self._taken.copy()
        for started in range(min(gangs, _MOST_PODS)):
            try:
                _check_room(line, asked, taken, guaranteed)
                self._resource_quotas.take(job, namespace, sizes, stays)
                self._check_nodes([(pods, count * (started + 1)) for pods, count in sizes], notes)
            except (Answer, CannotJudge) as obstacle:
                return after_replicas(obstacle.with_traceback(None), started, gangs)
            taken.update({(queue.name, each): amount for queue in line for each, amount in asked.items()})
        if gangs > _MOST_PODS:
            raise CannotJudge(f"its first {_MOST_PODS:,} replicas fit, and no more are judged")
        words = f"Would start now in Queue {name}."
        if over := [
            each.resource
            for each in line[0].quotas
            if asked[each.resource]
            and each.nominal is not None
            and each.used + taken[name, each.resource] > each.nominal
        ]:
            words += f" It would be over the Queue's quota of {some_of(over)}, so KAI may reclaim that."
        return Answer(Outcome.FITS_NOW, words)

    def _is_preemptible(self, job: Manifest) -> bool:
        if (said := _label(job, "kai.scheduler/preemptibility")) in ("preemptible", "non-preemptible"):
            return said == "preemptible"
        known = _PRIORITIES | {
            each.metadata.name: each.value for each in self._kueue.pod_priorities.records()
        }
        usual = "inference" if job.queued_kind == "Deployment" else "train"
        name = _label(job, "priorityClassName") or job.priority_class
        return known.get(name, known[usual]) < _NOT_PREEMPTIBLE

    def _check_nodes(self, sizes: list[tuple[Pods, int]], notes: list[str]) -> None:
        cluster = self._kueue.cluster
        if why := nodes.why_room_is_unknown(cluster):
            raise CannotJudge(f"its Queue has room, but {why}, so it is not known whether a node has")
        if not cluster.nodes.records():
            notes.append("Nodes were not checked.")
            return
        for obstacle in self._obstacles(
            [(pods._replace(preempts_below=None), count) for pods, count in sizes]
        ):
            if isinstance(obstacle, Answer) and obstacle.outcome is Outcome.NO_NODE_FITS:
                # KAI lets a job wait for nodes, where Kueue would have admitted it.
                words = f"Would wait until jobs end, or KAI reclaims their nodes. {obstacle.summary}"
                raise Answer(Outcome.WAITS, words, obstacle.advice)
            if obstacle:
                raise obstacle

    def _obstacles(self, sizes: list[tuple[Pods, int]]) -> Iterator[Answer | CannotJudge | None]:
        for pods, count in sizes:
            yield nodes.obstacle_on_nodes(self._kueue, pods, count, (), now=True)
        yield nodes.obstacle_together(self._kueue, [pods for pods, _ in sizes], has_topology=False)


def _starts_singly(job: Manifest, pods: int) -> bool:
    wanted = job.metadata.annotations.get(_MIN_MEMBER, "1") if job.queued_kind == "Job" else "1"
    if wanted in ("1", str(pods)):
        return wanted == "1" and job.queued_kind in _NO_GANG
    if wanted.isdecimal() and len(wanted) < 10 and int(wanted) > pods:
        raise never(
            f"It runs {counted(pods, 'Pod')} at once, and its annotation {_MIN_MEMBER} asks for {wanted}.",
            "Lower the annotation, or raise parallelism.",
        )
    raise CannotJudge(f"a Job whose {_MIN_MEMBER} is neither 1 nor all of its Pods is not judged")


def _line(tree: QueueTree, name: str) -> Iterator[KaiQueue]:
    """The Queue, and those above it, whose limits apply too."""
    queue = tree.queues.get(name)
    if queue is None and not tree.queues.lacks(name):
        raise CannotJudge(f"KAI's Queue {name} cannot be seen")
    if queue is None:
        leaves = (each.name for each in tree.queues.records() if not tree.children(each.name))
        raise never(
            f"Queue {name} does not exist.", suggestion(name, leaves, "Ask an administrator for one.")
        )
    if cause := tree.breaks.get(name):
        said = advice.describe_break(cause, [name], tree.queues).explanation
        raise never(f"Queue {name} is cut off at Queue {cause.at}. {said.summary}", said.advice)
    if children := tree.children(name):
        raise never(
            f"Queue {name} has Queues below it, so KAI schedules nothing in it.", f"Use {some_of(children)}."
        )
    if tree.is_ignored(name):
        raise never(
            f"KAI ignores Queue {name}, since it has no parent.",
            "Ask an administrator to set its parentQueue.",
        )
    seen = set()
    while queue and queue.name not in seen:
        seen.add(queue.name)
        yield queue
        queue = tree.queues.get(tree.parent_of(queue))


def _asked(sizes: Sizes) -> Counter[str]:
    asked = Counter[str]()
    for pods, count in sizes:
        for resource, amount in pods.on_node:
            asked[counted_as(resource)] += amount * count
    return asked


def _quotas(line: list[KaiQueue], asked: Counter[str]) -> list[tuple[KaiQueue, QuotaStatus]]:
    return [(queue, quota) for queue in line for quota in queue.quotas if asked[quota.resource]]


def _check_size(line: list[KaiQueue], asked: Counter[str], guaranteed: bool) -> None:
    for queue, quota in _quotas(line, asked):
        resource = quota.resource
        asks = (
            f"Asks for {format_quantity(resource, asked[resource])} {resource}, and Queue {queue.name} has a"
        )
        if quota.limit is not None and asked[resource] > quota.limit:
            words = f"{asks} limit of {format_quantity(resource, quota.limit)}."
            raise never(words, "Ask for less, or have the limit raised. A limit that is left out is 0.")
        if guaranteed and quota.nominal is not None and asked[resource] > quota.nominal:
            words = f"{asks} quota of {format_quantity(resource, quota.nominal)}"
            words += ", which only a preemptible job may exceed."
            raise never(words, f"Ask for less, or use a priority below {_NOT_PREEMPTIBLE}.")


def _check_room(
    line: list[KaiQueue], asked: Counter[str], taken: Counter[tuple[str, str]], guaranteed: bool
) -> None:
    for queue, quota in _quotas(line, asked):
        resource = quota.resource
        bounds = [("limit", quota.limit, quota.used)]
        bounds += [("quota", quota.nominal, queue.not_preemptible.get(resource, 0))] * guaranteed
        for what, most, used in bounds:
            if most is not None and asked[resource] > (left := most - used - taken[queue.name, resource]):
                raise Answer(
                    Outcome.WAITS,
                    f"Would wait for {format_quantity(resource, asked[resource])} {resource}: "
                    f"Queue {queue.name} has {format_quantity(resource, max(left, 0))} of its {what} left.",
                    "It starts when jobs of that Queue end, or KAI preempts those of a lower priority.",
                )
