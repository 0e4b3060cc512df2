"""The Pods that serve a job from outside it, and are broken: a node's plugins, a webhook, an operator."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from msgspec.structs import replace

from kueue_exporter.model.codes import Detail
from kueue_exporter.model.findings import Subject
from kueue_exporter.model.observations import NEVER, PATIENCE_SECONDS, Depth, Observation
from kueue_exporter.nodes.cluster import Cluster
from kueue_exporter.nodes.fit import Fit
from kueue_exporter.nodes.observe.pods import observe_pod
from kueue_exporter.nodes.observe.reading import kubectl
from kueue_exporter.nodes.pods import Pod, Stage

_BROKEN = (Stage.BAD_CONFIG, Stage.BAD_IMAGE, Stage.CRASHING)
_SLOW = (Stage.UNSCHEDULABLE, Stage.CREATING, Stage.STARTING)
# What a failure is about, and the names of the plugins that do that work.
_PLUGINS = [
    (re.compile(about, re.IGNORECASE), re.compile(names))
    for about, names in (
        (r"gpu|nvidia|device plugin|mig-", r"device-plugin|nvidia-(driver|container)|amdgpu|mig-manager"),
        (r"dynamic resources|\bDRA\b|allocate all claims", r"(^|-)dra-|kubelet-?plugin"),
        (r"\bcsi\b", r"csi"),
        (r"rdma|infiniband|\befa\b|mellanox", r"rdma|mofed|efa|sriov"),
        (r"resolve a host name", r"dns|kube-proxy|calico|cilium"),
        (r"network|\bcni\b", r"cni|calico|cilium|aws-node|multus|flannel|sriov|ovn|whereabouts|ipam"),
    )
]
_ONLY_WATCHES = re.compile(r"exporter|monitor|fluent|promtail|logg|dcgm|validator")
_COMMON_WORDS = frozenset(
    {"node", "plugin", "daemonset", "driver", "agent", "kube", "system", "device", "pod", "container"}
    | {"the", "for"}
)
_OF_THE_CLUSTER = re.compile(
    r"operator|controller|webhook|scheduler|provisioner|csi|dns|autoscaler|karpenter|admission|injector|binder"
)
_ROLES = frozenset(
    {"operator", "controller", "manager", "webhook", "scheduler", "provisioner", "csi", "admission", "server"}
    | {"aws", "gke", "azure", "com", "default", "cluster", "gpu", "nvidia", "storage", "service"}
)
_WORD = re.compile(r"[a-z]{3,}")
# A Service's address, or NAMESPACE/NAME.
_SERVICE = re.compile(r"//(?P<name>[a-z0-9]+)[a-z0-9-]*\.(?P<namespace>[a-z0-9-]+)\.svc")
_PATH = re.compile(r"(?<![\w./-])(?P<namespace>[a-z0-9-]+)/(?P<name>[a-z0-9]+)")
_OPERATOR = re.compile(r"operator|controller")
_KIND_SUFFIX = re.compile(r"(?<=.{3})(?<!job)(job|cluster|service|application)$")
_OPERATORS = {"leaderworkerset": "lws", "train": "trainer"} | dict.fromkeys(
    ("pytorch", "tfjob", "xgboost", "paddle", "jax"), "training-operator"
)
_MOST_LOOKED_AT, _MOST_NODES = 50, 10


class Services:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._without: dict[str, list[str]] = {}

    def any_on(self, node: str) -> bool:
        return node in self._by_node

    def on_node(self, node: str, failure: str) -> Iterator[Observation]:
        """`failure` is what is said of the job's Pods there, or what the node lacks."""
        pods = self._by_node.get(node, ())[:_MOST_LOOKED_AT]
        # A node's plugins wait for each other, so one that only waits is an effect of one that fails.
        failing = any(pod.stage in _BROKEN and _serves(pod.owner_name, failure) for pod in pods)
        for pod in pods:
            if failing and pod.stage is Stage.STARTING:
                yield _broken(pod, Depth.ASIDE)
            elif _serves(pod.owner_name, failure):
                yield from self._with_its_cause(pod)
            else:
                # Nothing ties it to the failure but the node, so it is told and gives no advice.
                beside = failure and not _ONLY_WATCHES.search(pod.owner_name)
                yield replace(_broken(pod, Depth.PEERS if beside else Depth.ASIDE), advice="")

    def behind(self, words: str) -> Iterator[Observation]:
        """The cluster's own services that are named like a driver, gate, webhook or scheduler in `words`."""
        if self._by_word:
            named = dict.fromkeys(_WORD.findall(words.lower()))
            pods = dict.fromkeys(pod for word in named for pod in self._by_word.get(word, ())[:2])
            yield from (each for pod in pods for each in self._with_its_cause(pod))

    def keeping_back(self, fit: Fit) -> Iterator[Observation]:
        """The plugins of nodes that would suit a Pod, and offer none of a device that it lacks."""
        for resource in fit.short if fit.detail in (Detail.NODES_FULL, Detail.NODES_FRAGMENTED) else ():
            for name in self._nodes_without(resource) if "/" in resource else ():
                if self._cluster.room.labels.matching(fit.placement).has(name):
                    yield from (each for each in self.on_node(name, resource) if each.depth is Depth.SERVICE)

    def _nodes_without(self, resource: str) -> list[str]:
        if resource not in self._without:
            self._without[resource] = [
                name
                for name, pods in sorted(self._by_node.items())
                if (node := self._cluster.node(name))
                and node.allocatable.get(resource) == 0
                and any(_serves(pod.owner_name, resource) for pod in pods)
            ][:_MOST_NODES]
        return self._without[resource]

    def named_in(self, message: str, own_namespace: str) -> Iterator[Observation]:
        for named in (*_SERVICE.finditer(message), *_PATH.finditer(message)) if self._broken else ():
            if named.re is _SERVICE or named["namespace"] != own_namespace:
                pods = self._by_namespace.get(named["namespace"], ())[:_MOST_LOOKED_AT]
                alike = [pod for pod in pods if pod.name.startswith(named["name"])]
                for pod in [each for each in alike if each.node and each.node in message] or alike:
                    yield from self._with_its_cause(pod)

    def operator_of(self, kind: str) -> Iterator[Observation]:
        stem = _KIND_SUFFIX.sub("", kind.lower())
        if kind not in ("", "Job", "Pod"):
            name = _OPERATORS.get(stem, stem)
            yield from (
                each for pod in self._operators if name in pod.name for each in self._with_its_cause(pod)
            )

    def _with_its_cause(self, pod: Pod) -> Iterator[Observation]:
        yield (broken := _broken(pod, Depth.SERVICE))
        said = (each for each in observe_pod(self._cluster, pod) if each.depth is Depth.POD and not each.ours)
        if cause := next(said, None):
            yield replace(cause, since=broken.since, depth=Depth.SERVICE, due=NEVER, private=False, node="")

    @cached_property
    def _broken(self) -> list[Pod]:
        before = self._cluster.now - PATIENCE_SECONDS
        return [
            pod
            for pod in self._cluster.pods.records()
            if not (pod.marked or pod.deleted)
            and (
                pod.stage in _BROKEN
                or (pod.stage in _SLOW and pod.since < before)
                or (pod.stage is Stage.FAILED and not pod.owner_kind and pod.since > before)
            )
        ]

    @cached_property
    def _operators(self) -> list[Pod]:
        return [pod for pod in self._broken if _OPERATOR.search(pod.name)][:_MOST_LOOKED_AT]

    @cached_property
    def _by_word(self) -> dict[str, list[Pod]]:
        return _grouped(
            (word, pod)
            for pod in self._broken
            if pod.owner_kind in ("ReplicaSet", "StatefulSet", "Node") and _OF_THE_CLUSTER.search(pod.name)
            for word in sorted(set(_WORD.findall(pod.owner_name)) - _COMMON_WORDS - _ROLES)
        )

    @cached_property
    def _by_node(self) -> dict[str, list[Pod]]:
        return _grouped((pod.node, pod) for pod in self._broken if pod.owner_kind == "DaemonSet")

    @cached_property
    def _by_namespace(self) -> dict[str, list[Pod]]:
        return _grouped((pod.namespace, pod) for pod in self._broken)


def _grouped(pods: Iterable[tuple[str, Pod]]) -> dict[str, list[Pod]]:
    found: defaultdict[str, list[Pod]] = defaultdict(list)
    for key, pod in pods:
        found[key].append(pod)
    return found


@lru_cache(maxsize=1024)
def _serves(daemon_set: str, failure: str) -> bool:
    if _ONLY_WATCHES.search(daemon_set):
        return False
    shared = set(_WORD.findall(daemon_set)).intersection(_WORD.findall(failure.lower())) - _COMMON_WORDS
    return bool(shared) or any(
        about.search(failure) and names.search(daemon_set) for about, names in _PLUGINS
    )


def _broken(pod: Pod, depth: Depth) -> Observation:
    subject, report = Subject("Pod", pod.namespace, pod.name), pod.report
    state = "keeps crashing" if pod.stage is Stage.CRASHING else "does not run"
    where = f" on node {pod.node}" if pod.node else ""
    logs = "logs {name} -c {container}" + " --previous" * bool(report.restarts)
    return Observation(
        subject,
        report.reason,
        f"{state}{where} ({report.ending or report.reason})",
        pod.since,
        depth,
        NEVER,
        ours=True,
        advice=(
            "The job depends on that Pod, which an administrator must get running: its log "
            "and Events say why not."
        ),
        commands=kubectl(subject, logs, container=report.container) if report.ending else (),
    )
