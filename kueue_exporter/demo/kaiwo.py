"""The demo's Kaiwo: FAILED over a missing namespace, then READY with a LocalQueue gone, with short blips."""

from kueue_exporter.base.times import format_time
from kueue_exporter.demo.builders import TICK_SECONDS
from kueue_exporter.kube.informer.memory import JsonObject

_KUEUE = "kueue.x-k8s.io/v1beta2"
_FLAVOR_OF_QUEUE = {
    "research": "a100",
    "vision": "a100",
    "inference": "h100",
    "pretraining": "h100",
    "batch": "cpu",
}
_FLAVORS = sorted(set(_FLAVOR_OF_QUEUE.values()))
_PRIORITIES = {"low": 100, "high": 1000}
_TOPOLOGY = "racks"
_LEVELS = {"levels": [{"nodeLabel": "kaiwo/topology-rack"}, {"nodeLabel": "kubernetes.io/hostname"}]}
# Listed for the research queue. It comes and goes, and its LocalQueue is never made.
_GUEST_NAMESPACE = "robotics"

# The story repeats every ten minutes. These are the ticks in it at which the status changes.
_STORY_TICKS = 120
_NAMESPACE_CREATED = 60
_CHANGES = {0: "FAILED", _NAMESPACE_CREATED: "READY", 66: "FAILED", 67: "READY", 78: "FAILED", 79: "READY"}
# The demo opens three minutes in, when the failure has lasted long enough to page.
_OPENING_TICK = 36


def objects(started: int, tick: int) -> list[JsonObject]:
    moment = (tick + _OPENING_TICK) % _STORY_TICKS
    changed = max(change for change in _CHANGES if change <= moment)
    since = started + (tick - (moment - changed)) * TICK_SECONDS
    namespaces = [*_FLAVOR_OF_QUEUE, *([_GUEST_NAMESPACE] if moment >= _NAMESPACE_CREATED else [])]
    return [
        _config(_CHANGES[changed], since),
        *map(_namespace, namespaces),
        *(
            _object(_KUEUE, "ResourceFlavor", name, spec={"nodeLabels": {"kaiwo/nodepool": name}})
            for name in _FLAVORS
        ),
        *(_object(_KUEUE, "WorkloadPriorityClass", name, value=value) for name, value in _PRIORITIES.items()),
        _object(_KUEUE, "Topology", _TOPOLOGY, spec=_LEVELS),
    ]


def _object(api_version: str, kind: str, name: str, **fields: object) -> JsonObject:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def _namespace(name: str) -> JsonObject:
    return _object("v1", "Namespace", name, metadata={"name": name, "labels": {"team": name}})


def _config(status: str, since: int) -> JsonObject:
    spec = {
        "clusterQueues": [_queue_entry(name, flavor) for name, flavor in _FLAVOR_OF_QUEUE.items()],
        "resourceFlavors": [{"name": name, "nodeLabels": {"kaiwo/nodepool": name}} for name in _FLAVORS],
        "topologies": [{"metadata": {"name": _TOPOLOGY}, "spec": _LEVELS}],
        "workloadPriorityClasses": [
            {"metadata": {"name": name}, "value": value} for name, value in _PRIORITIES.items()
        ],
    }
    config = _object(
        "kaiwo.silogen.ai/v1alpha1", "KaiwoQueueConfig", "kaiwo", spec=spec, status={"status": status}
    )
    config["metadata"]["managedFields"] = [
        {"subresource": "status", "time": format_time(since), "fieldsV1": {"f:status": {"f:status": {}}}}
    ]
    return config


def _queue_entry(name: str, flavor: str) -> JsonObject:
    quotas = {"name": flavor, "resources": [{"name": "cpu", "nominalQuota": "256"}]}
    return {
        "name": name,
        "namespaces": [name, _GUEST_NAMESPACE] if name == "research" else [name],
        "spec": {"resourceGroups": [{"coveredResources": ["cpu"], "flavors": [quotas]}]},
    }
