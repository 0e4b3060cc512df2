"""What has lately happened on each node. Pods and jobs are deleted, and a Node tells only how it is now."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

import msgspec

from kueue_exporter.base.sharing import shared
from kueue_exporter.kube.informer.objects import Key
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.accelerators import whole_devices
from kueue_exporter.model.cardinality import take_turns
from kueue_exporter.model.failure import FAILED, SUCCEEDED, EndedJob, FailureReason
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.nodes import Node, NodeState
from kueue_exporter.nodes.peers import Excess, Run, worse_than_peers
from kueue_exporter.nodes.pods import Pod, Stage

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
FLAPPING_SECONDS = 6 * HOUR
# Over all namespaces, and on each node.
_MOST_RUNS, _MOST_KEPT = 20_000, 200
_SECONDS_BETWEEN_COMPARISONS = 60
# The others are surely the job's own, routine, or one event that takes all of a node's jobs at once.
_NODE_COULD_CAUSE = frozenset(
    {
        FailureReason.EXIT_CODE,
        FailureReason.START_ERROR,
        FailureReason.DEVICE_UNHEALTHY,
        FailureReason.NODE_REJECTED,
        FailureReason.NODE_PRESSURE,
        FailureReason.UNKNOWN,
    }
)
_LOST_TO_THE_NODE = _NODE_COULD_CAUSE | {FailureReason.NODE_LOST}
ADMISSION_ERROR = "UnexpectedAdmissionError"
_REJECTED_FOR = {FailureReason.DEVICE_UNHEALTHY: ADMISSION_ERROR, FailureReason.NODE_REJECTED: ""}
_AT = attrgetter("at")


class Loss(msgspec.Struct, frozen=True, gc=False):
    """A job that failed first on a node."""

    at: float
    namespace: str
    name: str
    kind: str
    reason: FailureReason
    device_seconds: float


class Rejection(msgspec.Struct, frozen=True, gc=False):
    at: float
    namespace: str
    pod: str
    reason: str
    message: str


@dataclass(frozen=True)
class NodeLog:
    """Each sequence is oldest first. All but the runs are by node."""

    nodes: Mapping[str, Node] = field(default_factory=dict)
    # When it came back from NotReady.
    returns: Mapping[str, Sequence[float]] = field(default_factory=dict)
    rejections: Mapping[str, Sequence[Rejection]] = field(default_factory=dict)
    losses: Mapping[str, Sequence[Loss]] = field(default_factory=dict)
    # When it was last uncordoned. Someone has looked at it, so nothing earlier counts against it.
    uncordoned: Mapping[str, float] = field(default_factory=dict)
    runs: Sequence[Run] = ()
    excesses: Mapping[str, Excess] = field(default_factory=dict)
    compared_at: float = 0
    # When each spot node went. Its jobs fail only afterwards.
    gone_spot: Mapping[str, float] = field(default_factory=dict)

    def is_spot(self, name: str) -> bool:
        return self.nodes[name].is_spot if name in self.nodes else name in self.gone_spot


def _is_rejected(pod: Pod) -> bool:
    reason = pod.report.reason
    return reason == ADMISSION_ERROR or reason.startswith("OutOf")


def advance_log(before: NodeLog, cluster: Cluster, ended: Sequence[EndedJob], now: float) -> NodeLog:
    nodes = {node.name: node for node in cluster.nodes.records()}
    changed = [(old, node) for name, node in nodes.items() if (old := before.nodes.get(name, node)) != node]
    back = {new.name: now for old, new in changed if _is_cordoned(old) and new.state is NodeState.USABLE}
    uncordoned = {name: at for name, at in before.uncordoned.items() if at > now - WEEK} | back

    def counts(node: str, at: float, seconds: float) -> bool:
        return at > max(now - seconds, uncordoned.get(node, 0)) and not cluster.nodes.lacks(node)

    returns = {name: list(times) for name, times in before.returns.items()}
    for old, new in changed:
        # A cordoned node is being worked on. Between two looks, only its time shows that it was away.
        if new.state is NodeState.USABLE and (old.lost or 0 < old.ready_since < new.ready_since):
            returns.setdefault(new.name, []).append(now)

    rejections: defaultdict[str, dict[Key, Rejection]] = defaultdict(dict)
    remembered = ((name, each) for name, kept in before.rejections.items() for each in kept)
    for name, each in (*remembered, *_rejections(cluster, nodes, ended)):
        if counts(name, each.at, DAY):
            rejections[name].setdefault((each.namespace, each.pod), each)

    losses: defaultdict[str, list[Loss]] = defaultdict(list)
    earlier = ((name, each) for name, kept in before.losses.items() for each in kept)
    for name, loss in (*earlier, *_losses(ended)):
        if counts(name, loss.at, WEEK):
            losses[name].append(loss)

    runs, excesses, compared_at = before.runs, before.excesses, before.compared_at
    new_runs = list(_runs(each for each in ended if each.at > now - WEEK))
    runs = [*runs, *new_runs] if new_runs else runs
    if back:
        runs = [run for run in runs if back.keys().isdisjoint(run.nodes)]
    if back or now - compared_at >= _SECONDS_BETWEEN_COMPARISONS or any(run.first for run in new_runs):
        runs = _latest_of_each_namespace(run for run in runs if run.at > now - WEEK)
        # The last day by itself too, or a node that has just gone bad would hide behind its good days.
        today = [run for run in runs if run.at > now - DAY]
        excesses = dict(worse_than_peers(today)) if len(today) < len(runs) else {}
        excesses, compared_at = excesses | dict(worse_than_peers(runs)), now

    gone_spot = {name: at for name, at in before.gone_spot.items() if at > now - HOUR}
    gone_spot |= {name: now for name in before.nodes.keys() - nodes.keys() if before.nodes[name].is_spot}

    recent = (
        (name, [at for at in at_each if counts(name, at, FLAPPING_SECONDS)])
        for name, at_each in returns.items()
    )
    return NodeLog(
        nodes,
        {name: times[-_MOST_KEPT:] for name, times in recent if times},
        {name: sorted(each.values(), key=_AT)[-_MOST_KEPT:] for name, each in rejections.items()},
        {name: sorted(each, key=_AT)[-_MOST_KEPT:] for name, each in losses.items()},
        uncordoned,
        runs,
        excesses,
        compared_at,
        gone_spot,
    )


def _is_cordoned(node: Node) -> bool:
    return node.state is NodeState.CORDONED


def _rejections(
    cluster: Cluster, nodes: Mapping[str, Node], ended: Iterable[EndedJob]
) -> Iterator[tuple[str, Rejection]]:
    for pod in cluster.pods.records():
        if pod.stage is not Stage.FAILED or not (pod.node and _is_rejected(pod)):
            continue
        # A kubelet that has restarted rejects the Pods that it had, until its device plugin is back.
        if pod.node not in nodes or pod.created >= nodes[pod.node].ready_since:
            report = pod.report
            yield pod.node, Rejection(pod.since, pod.namespace, pod.name, report.reason, report.message)
    # Their Pods may have come and gone since the last evaluation.
    for each in ended:
        failure, job = each.failure, each.job
        if failure and failure.node and failure.pod and failure.reason in _REJECTED_FOR:
            node, never_ran = nodes.get(failure.node), failure.exit_code is None
            if never_ran and (not node or each.at - each.ran_seconds >= node.ready_since):
                reason = _REJECTED_FOR[failure.reason]
                yield failure.node, Rejection(failure.at or each.at, job.namespace, failure.pod, reason, "")


def _losses(ended: Iterable[EndedJob]) -> Iterator[tuple[str, Loss]]:
    for each in ended:
        failure, job = each.failure, each.job
        if failure and failure.node and failure.reason in _LOST_TO_THE_NODE:
            seconds = whole_devices(each.held) / MILLI * each.ran_seconds
            yield failure.node, Loss(each.at, job.namespace, job.name, job.kind, failure.reason, seconds)


def _runs(ended: Iterable[EndedJob]) -> Iterator[Run]:
    for each in ended:
        job, failure = each.job, each.failure
        first = failure.node if failure and failure.reason in _NODE_COULD_CAUSE else None
        if each.nodes and (each.outcome == SUCCEEDED or (each.outcome == FAILED and first in each.nodes)):
            usage = job.reservation.usage if job.reservation else ()
            flavors = tuple(sorted({where.flavor for where, _ in usage}))
            yield Run(each.at, shared((job.namespace, flavors)), each.nodes, bool(first), first or "")


def _latest_of_each_namespace(runs: Iterable[Run]) -> list[Run]:
    """So that one namespace's flood does not push out the others."""
    ordered = sorted(runs, key=_AT)
    if len(ordered) <= _MOST_RUNS:
        return ordered
    return sorted(take_turns(((run.peers[0], -run.at, run) for run in ordered), _MOST_RUNS), key=_AT)
