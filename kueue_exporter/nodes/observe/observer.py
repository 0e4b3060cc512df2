"""Walking from a job to all that it depends on, and putting what is abnormal there in order."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain, islice

from msgspec.structs import replace

from kueue_exporter.model.codes import Detail
from kueue_exporter.model.findings import Subject
from kueue_exporter.model.observations import MOST_OBSERVATIONS, NEVER, Depth, Observation
from kueue_exporter.model.signatures import Signature
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.endings import INJECTED
from kueue_exporter.nodes.events import Topic
from kueue_exporter.nodes.fit import Fit
from kueue_exporter.nodes.nodes import Node
from kueue_exporter.nodes.observe.claims import observe_claim, observe_shared_claims
from kueue_exporter.nodes.observe.gone import GonePods
from kueue_exporter.nodes.observe.nodes import (
    OddNodes,
    Supply,
    observe_devices,
    observe_labels,
    observe_node,
    observe_peers,
)
from kueue_exporter.nodes.observe.owners import Target, observe_namespace, observe_owners
from kueue_exporter.nodes.observe.pods import fails_on_the_node, observe_pod
from kueue_exporter.nodes.observe.services import Services
from kueue_exporter.nodes.pods import Pod, Stage

_MOST_PODS, _MOST_NODES = 500, 5
# What differs between Pods that say the same: numbers, hashes and the random ends of names.
_PARTICULARS = re.compile(r"[a-z]*\d[a-z0-9]*")
_NAMED = re.compile(r"""(?:provisioner|webhook|driver|attacher)(?: name)? ["']?([\w-]+[./][\w./-]+)""")
_FOR_WANT_OF_A_PLUGIN = (Signature.GPU_NOT_FOUND, Signature.NAME_NOT_RESOLVED, Signature.RDMA_FAULT)
_SCALING = (Topic.NODE_COMING, Topic.NO_NODE_COMING)
_OUT_OF_SERVICE = (Detail.NODES_UNAVAILABLE, Detail.NODE_TAINT, Detail.POD_TOO_LARGE)


class Observer:
    """It does nothing until it is asked, and then looks only at what that job leads to."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._services, self._supply = Services(cluster), Supply(cluster)
        self._gone, self._odd_nodes = GonePods(cluster), OddNodes(cluster)
        self._claims: dict[Subject, list[Observation]] = {}

    def observe(
        self,
        target: Target,
        fit: Fit | None = None,
        known: Collection[Observation] = (),
        most_pods: int = _MOST_PODS,
    ) -> list[Observation]:
        """The likeliest cause first. `fit` is that of its Pods that have no node."""
        cluster = self.cluster
        pods = cluster.pods_of(target.links) if cluster.pods.is_current(target.namespace) else ()
        failing = sorted((pod for pod in pods if self._fails(pod, target.since)), key=_worst_first)
        some = failing[:most_pods]
        found = [*filter(None, [observe_namespace(cluster, target.namespace)])]
        on_nodes: dict[str, tuple[Pod, list[Observation]]] = {}
        replaced = max((pod.created for pod in pods if pod.stage is not Stage.FAILED), default=0)
        failures = sum(pod.ended and not pod.disrupted for pod in failing)
        for pod in some:
            said = list(observe_pod(cluster, pod))
            if pod.ended and pod.since <= replaced:
                # One failure is past once another Pod has taken its place. Several are a pattern.
                past = pod.disrupted or failures < 2
                found += (replace(e, due=NEVER, depth=Depth.ASIDE if past else e.depth) for e in said)
                if past:
                    continue
            else:
                found += said
            if pod.node:
                on_nodes.setdefault(pod.node, (pod, said))
        if not pods:
            found += self._gone.observe(target)
        for claim in dict.fromkeys(claim for pod in some for claim in self._claims_of(pod)):
            found += self.of_claim(claim)
        found += observe_owners(cluster, target, some, max((pod.created for pod in pods), default=0))
        for message in {each.message: 0 for each in found if not each.ours and each.depth < Depth.EFFECT}:
            found += self._services.named_in(message, target.namespace)
        if some or found:
            found += self._services.behind(self._depends_on(some[:_MOST_NODES], found))
        for pod, said in islice(on_nodes.values(), _MOST_NODES):
            found += self._of_its_node(pod, said)
        if unscheduled := next((pod for pod in some if pod.stage is Stage.UNSCHEDULABLE), None):
            found += self._of_nodes_for(unscheduled, fit)
        if target.started and not failing:
            found += self._services.operator_of(target.owner[0])
        if len(failing) < len(pods):
            running = [pod for pod in pods if pod.stage is Stage.RUNNING and not self._fails(pod, 0)]
            found += observe_peers(failing, running)
            found += observe_shared_claims(cluster, some[:_MOST_NODES], running)
        if not (found or known):
            return []
        seen = {(each.object, each.reason) for each in found}
        return _ranked([*(each for each in known if (each.object, each.reason) not in seen), *found])

    def _depends_on(self, pods: Sequence[Pod], found: Sequence[Observation]) -> str:
        """The names of what its Pods wait for."""
        names = [n for each in found if each.depth < Depth.EFFECT for n in _NAMED.findall(each.message)]
        if any(Signature.NAME_NOT_RESOLVED.words in each.message for each in found):
            names.append("coredns dns")
        for pod in pods:
            if pod.unbound and pod.stage is Stage.GATED:
                names += (gate.partition("/")[0] for gate in pod.unbound.gates)
            elif pod.unbound and pod.stage is Stage.UNTRIED:
                names.append(pod.unbound.scheduler)
            elif pod.stage is Stage.UNSCHEDULABLE and not self.cluster.latest_event_of(pod, _SCALING):
                names.append("autoscaler karpenter")
        return " ".join(names)

    def of_claim(self, claim: Subject) -> list[Observation]:
        if (found := self._claims.get(claim)) is None:
            found = self._claims[claim] = list(observe_claim(self.cluster, claim))
        return found

    def at_a_glance(self, pod: Pod) -> list[Observation]:
        """Enough for a verdict, or else nothing: what a bound Pod has long said, after any cause of it."""
        said = (
            observe_pod(self.cluster, pod)
            if pod.node and not (pod.ended or (pod.symptoms and pod.symptoms.claims))
            else ()
        )
        lasting = next(
            (each for each in said if each.depth is Depth.POD and each.due <= self.cluster.now), None
        )
        return [*filter(None, (self.shared_cause(pod, None), lasting))] if lasting else []

    def shared_cause(self, pod: Pod, fit: Fit | None) -> Observation | None:
        """One that other jobs may have too: of its node, a plugin there, or what should add a node."""
        if pod.node:
            found = self._of_its_node(pod, [*observe_pod(self.cluster, pod)]) if self._is_suspect(pod) else ()
            return min((each for each in found if each.depth <= Depth.NODE), key=_cause_first, default=None)
        if fit and (odd := next(chain(self._services.keeping_back(fit), self._odd_nodes.observe(fit)), None)):
            return odd
        if not (fit and self.cluster.has_autoscaler):
            return None
        found = self._supply.observe(pod, _could_use(fit))
        return next((each for each in found if each.due <= self.cluster.now), None)

    def of_devices(self, pods: Iterable[Pod]) -> list[Observation]:
        """Of Pods that run."""
        faulty = self.faulty_nodes
        return [
            each for pod in pods if pod.occupies in faulty for each in observe_devices(faulty[pod.node], pod)
        ]

    @cached_property
    def faulty_nodes(self) -> dict[str, Node]:
        nodes = self.cluster.nodes.records() if self.cluster.nodes.up else ()
        return {
            node.name: node for node in nodes if node.conditions or node.gpu_fault_marks or node.lost_devices
        }

    def _is_suspect(self, pod: Pod) -> bool:
        return fails_on_the_node(pod) and (pod.node in self.faulty_nodes or self._services.any_on(pod.node))

    def _fails(self, pod: Pod, since: int) -> bool:
        if pod.deleted:
            kept = pod.occupies or (pod.symptoms and any("kueue" not in f for f in pod.symptoms.finalizers))
            return bool(kept) and pod.grace_ends < self.cluster.now
        if pod.stage is Stage.FAILED:
            return pod.since >= since
        if pod.stage is Stage.RUNNING:
            node = self.cluster.node(pod.node)
            return bool(pod.symptoms or (node and node.lost))
        return pod.stage is not Stage.SUCCEEDED

    def _claims_of(self, pod: Pod) -> Iterator[Subject]:
        if pod.stage in (Stage.UNTRIED, Stage.UNSCHEDULABLE, Stage.CREATING) and not pod.deleted:
            made = [
                (each.kind, each.name) for each in self.cluster.children_of(pod.namespace, "Pod", pod.name)
            ]
            for kind, name in (*(pod.symptoms.claims if pod.symptoms else ()), *made[:_MOST_NODES]):
                yield Subject(kind, pod.namespace, name)

    def _of_its_node(self, pod: Pod, said: Sequence[Observation]) -> Iterator[Observation]:
        if node := self.cluster.node(pod.node):
            yield from observe_node(self.cluster, node, pod)
        failure = " ".join(each.message for each in said if not each.ours and each.depth < Depth.EFFECT)
        if fails_on_the_node(pod):
            failure = failure or pod.report.reason
        else:
            hint = pod.ending.hint if pod.ending else None
            failure = hint.words if hint in _FOR_WANT_OF_A_PLUGIN and hint else ""
            failure += pod.report.container * bool(INJECTED.match(pod.report.container))
        yield from self._services.on_node(pod.node, failure)

    def _of_nodes_for(self, pod: Pod, fit: Fit | None) -> Iterator[Observation]:
        nodes = _could_use(fit)
        yield from self._supply.observe(pod, nodes)
        if fit is None:
            return
        yield from self._services.keeping_back(fit)
        yield from islice(self._odd_nodes.observe(fit), _MOST_NODES)
        for node in islice(fit.degraded or (), _MOST_NODES):
            yield from observe_node(self.cluster, node, None)
            yield from self._services.on_node(node.name, " ".join(node.lost_devices))
        for node in nodes:
            lacks = [name for name in fit.short if "/" in name and not node.allocatable.get(name)]
            keeps_off = [each.key for each in fit.placement.untolerated(node.state_taints + node.taints)]
            if (
                fit.detail is None
                and pod.symptoms
                and any(k == "ResourceClaim" for k, _ in pod.symptoms.claims)
            ):
                lacks.append(pod.report.message)
            yield from observe_labels(node) if lacks else ()
            if lacks or (keeps_off and fit.detail in _OUT_OF_SERVICE):
                unwell = fit.detail is Detail.NODES_UNAVAILABLE or (keeps_off and node.gpu_fault_marks)
                yield from observe_node(self.cluster, node, None) if unwell else ()
                yield from self._services.on_node(node.name, " ".join([*lacks, *keeps_off, node.message]))


def _could_use(fit: Fit | None) -> list[Node]:
    return list(islice(fit.nodes, _MOST_NODES)) if fit and fit.detail is not Detail.NO_MATCHING_NODE else []


def _worst_first(pod: Pod) -> tuple[bool, int, str]:
    return pod.stage in (Stage.STARTING, Stage.RUNNING, Stage.GATED), pod.since, pod.name


def _ranked(found: Collection[Observation]) -> list[Observation]:
    """Deepest first, then earliest, and the same thing once. Owners are in order already."""
    alike: dict[object, list[Observation]] = {}
    for each in sorted(dict.fromkeys(found), key=_cause_first):
        said = gist(each.message.replace(each.object.name, ""))
        plugin = each.object.name.rpartition("-")[0] if each.depth in (Depth.SERVICE, Depth.ASIDE) else ""
        alike.setdefault((each.object.kind, plugin, each.reason, said), []).append(each)
    return [_as_one(same) for same in islice(alike.values(), MOST_OBSERVATIONS)]


def _cause_first(each: Observation) -> tuple[Depth, bool, int]:
    if each.depth in (Depth.OWNER, Depth.CLAIM, Depth.NODE):
        return each.depth, False, 0
    # A plain error is what the other ranks end with once one has died.
    return each.depth, each.reason == "Error" and not each.advice, each.since


@lru_cache(maxsize=1024)
def gist(message: str) -> str:
    message = message.removeprefix("(combined from similar events): ")
    return message if "exit code" in message and "restart" not in message else _PARTICULARS.sub("", message)


def _as_one(same: list[Observation]) -> Observation:
    if len(same) == 1:
        return same[0]
    count, objects = sum(each.count for each in same), len({each.object for each in same})
    node = same[0].node if len({each.node for each in same}) == 1 else ""
    return replace(same[0], count=count, objects=objects, due=min(each.due for each in same), node=node)
