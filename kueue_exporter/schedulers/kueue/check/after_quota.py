"""What can hold a job back once it has quota: admission checks, topology and the Nodes."""

from collections.abc import Sequence
from itertools import islice, product
from typing import NamedTuple

from kueue_exporter.base.text import some_of
from kueue_exporter.model.checks import Outcome
from kueue_exporter.model.job import Usage
from kueue_exporter.schedulers.kueue.check import capacity, domains, nodes
from kueue_exporter.schedulers.kueue.check.answers import Answer, CannotJudge
from kueue_exporter.schedulers.kueue.check.requests import Pods
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue
from kueue_exporter.schedulers.kueue.queues.assignment import Demand
from kueue_exporter.schedulers.kueue.queues.flavors import Flavor
from kueue_exporter.schedulers.kueue.queues.records import ClusterQueue

_PROVISIONING = "kueue.x-k8s.io/provisioning-request"


class AdmittedPods(NamedTuple):
    pods: Pods
    admitted: int
    # One for each resource group.
    usages: Sequence[Usage]
    # How many earlier replicas of the job have the same flavors.
    earlier: int = 0


def check_start(
    kueue: CheckingKueue, queue: ClusterQueue, pod_sets: Sequence[AdmittedPods], notes: list[str]
) -> None:
    """Raises whatever would keep it from running now."""
    flavors = {where.flavor for each in pod_sets for usage in each.usages for where, _ in usage}
    if checks := _admission_checks(queue, flavors):
        words = f"Would get quota now, and then wait for admission check {some_of(checks)}."
        raise Answer(Outcome.WAITS, words, "How long that takes is up to the check's controller.")
    for outage in kueue.result.outages.certain.values():
        summary, advice, _ = outage.explanation
        raise Answer(Outcome.WAITS, f"Its quota is free, but it would not start. {summary}", advice)
    if why := kueue.result.why_nothing_is_admitted():
        advice = "`kueue-exporter explain -A` shows the cause."
        raise Answer(Outcome.WAITS, f"Its quota is free, but {why}.", advice)
    topologies = {flavor.topology for name in flavors if (flavor := kueue.flavors.get(name))} - {""}
    if why := nodes.why_room_is_unknown(kueue.cluster):
        raise CannotJudge(f"its quota is free, but {why}, so it is not known whether a node has room")
    if _sees_nodes(kueue, queue):
        every, obstacles = [each.pods for each in pod_sets], []
        for pods, count, usages, earlier in pod_sets:
            given = _flavors(kueue, usages)
            obstacle = domains.obstacle(kueue, pods, every, count, given, now=True, earlier=earlier)
            if obstacle := obstacle or nodes.obstacle_on_nodes(
                kueue, pods, count * (earlier + 1), given, now=True
            ):
                obstacles.append(obstacle)
        if obstacles:
            raise min(obstacles, key=_worst_first)
        if obstacle := nodes.obstacle_together(kueue, every, bool(topologies)):
            raise obstacle
    elif topologies:
        raise CannotJudge("its quota is free, but its flavor has a topologyName and the Nodes cannot be seen")
    else:
        notes.append("Nodes were not checked.")
    unseen = {name for name in topologies if kueue.topologies.get(name) is None}
    if unseen and any(each.pods.levels for each in pod_sets):
        raise CannotJudge(f"its quota is free, but the levels of Topology {some_of(unseen)} cannot be seen")


def check_empty_nodes(
    kueue: CheckingKueue, queue: ClusterQueue, pod_sets: list[Pods], demands: list[Demand]
) -> None:
    for pods, demand in zip(pod_sets, demands, strict=True) if _sees_nodes(kueue, queue) else ():
        choices = [_flavors(kueue, usages) for usages in islice(product(*demand), capacity.MOST_ASSIGNMENTS)]
        if not any(_may_provision(kueue, queue, flavors) for flavors in choices):
            nodes.check_empty_nodes(kueue, pods, choices)
            domains.check_when_empty(kueue, pods, pod_sets, choices)


def _sees_nodes(kueue: CheckingKueue, queue: ClusterQueue) -> bool:
    """A MultiKueue manager, which may have no Nodes at all, runs its jobs elsewhere."""
    cluster, checks = kueue.cluster, kueue.queues.checks
    remote = any(check.is_multikueue for rule in queue.admission_checks if (check := checks.get(rule.name)))
    return cluster.sees_every_node and bool(cluster.nodes.records()) and not remote


def _flavors(kueue: CheckingKueue, usages: Sequence[Usage]) -> list[Flavor]:
    return [flavor for usage in usages if usage and (flavor := kueue.flavors.get(usage[0][0].flavor))]


def _may_provision(kueue: CheckingKueue, queue: ClusterQueue, flavors: Sequence[Flavor]) -> bool:
    """An admission check brings its nodes, or one that cannot be seen may."""
    checks = map(kueue.queues.checks.get, _admission_checks(queue, {each.name for each in flavors}))
    return any(check is None or check.controller == _PROVISIONING for check in checks)


def _admission_checks(queue: ClusterQueue, flavors: set[str]) -> list[str]:
    rules = queue.admission_checks
    return [rule.name for rule in rules if not rule.on_flavors or flavors & set(rule.on_flavors)]


def _worst_first(obstacle: Answer | CannotJudge) -> int:
    return 1 if isinstance(obstacle, CannotJudge) else 2 if obstacle.outcome is Outcome.WAITS else 0
