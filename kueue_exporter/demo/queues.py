"""The demo's queues: five that work, one that is broken and one that is stopped."""

from collections import Counter

from kueue_exporter.base.times import format_time
from kueue_exporter.demo.builders import AMD, API_VERSION, NVIDIA, TICK_SECONDS, condition
from kueue_exporter.kube.informer.memory import JsonObject
from kueue_exporter.schedulers.kueue.api import LEADER_LEASE

# Flavor, accelerator, how many of them, and the rest of the spec.
_QUEUES: dict[str, tuple[str, str, int, JsonObject]] = {
    "research": ("a100", NVIDIA, 32, {}),
    "vision": ("a100", NVIDIA, 16, {"cohortName": "applied"}),
    "inference": ("a100", NVIDIA, 24, {"cohortName": "applied"}),
    "pretraining": ("h100", NVIDIA, 512, {"queueingStrategy": "StrictFIFO"}),
    "batch": ("mi300x", AMD, 16, {}),
    "simulation": ("h200", NVIDIA, 8, {}),
    "speech": ("a100", NVIDIA, 8, {"stopPolicy": "HoldAndDrain"}),
}
_INACTIVE = {
    "simulation": (
        "FlavorNotFound",
        "Can't admit new workloads: references missing ResourceFlavor(s): h200.",
    ),
    "speech": ("Stopped", "Can't admit new workloads: is stopped."),
}


def objects(started: int, tick: int, workloads: list[JsonObject]) -> list[JsonObject]:
    reserved = _reserved(workloads)
    since = started - 50 * 60
    ready = condition("Active", True, "Ready", "Can admit new workloads", started - 30 * 86400)
    unready = condition("Active", False, "ClusterQueueIsInactive", "Can't submit new workloads", since)
    found = []
    for name, (flavor, accelerator, count, spec) in _QUEUES.items():
        nominal = {accelerator: count, "cpu": 8 * count}
        quotas = [{"name": resource, "nominalQuota": str(amount)} for resource, amount in nominal.items()]
        if name == "inference":
            quotas[0] |= {"borrowingLimit": "16", "lendingLimit": "24"}
        group = {"coveredResources": list(nominal), "flavors": [{"name": flavor, "resources": quotas}]}
        usage = [
            {"name": what, "total": reserved[name, what], "borrowed": max(reserved[name, what] - amount, 0)}
            for what, amount in nominal.items()
        ]
        active = condition("Active", False, *_INACTIVE[name], since) if name in _INACTIVE else ready
        queue = _object("ClusterQueue", name, {"resourceGroups": [group], **spec}, active)
        queue["status"]["flavorsReservation"] = [{"name": flavor, "resources": usage}]
        local = _object("LocalQueue", name, {"clusterQueue": name}, unready if name in _INACTIVE else ready)
        local["metadata"]["namespace"] = name
        found += [queue, local]
    bad_parameters = condition("Active", False, "BadParameters", "Config budget-2026 not found", since)
    return [
        *found,
        _object("Cohort", "applied", {}, ready),
        _object(
            "AdmissionCheck", "provisioning", {"controllerName": "kueue.x-k8s.io/provisioning-request"}, ready
        ),
        _object("AdmissionCheck", "budget", {"controllerName": "example.com/budget"}, bad_parameters),
        {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"namespace": "kueue-system", "name": LEADER_LEASE},
            "spec": {"renewTime": format_time(started + tick * TICK_SECONDS)},
        },
    ]


def _object(kind: str, name: str, spec: JsonObject, active: JsonObject) -> JsonObject:
    status = {"conditions": [active]}
    return {
        "apiVersion": API_VERSION,
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
        "status": status,
    }


def _reserved(workloads: list[JsonObject]) -> Counter[tuple[str, str]]:
    reserved: Counter[tuple[str, str]] = Counter()
    for workload in workloads:
        status = workload["status"]
        # A variant's parent has the same admission.
        variant = workload["metadata"]["ownerReferences"][0]["kind"] == "Workload"
        if (
            "admission" in status
            and not variant
            and all(item["type"] != "Finished" for item in status["conditions"])
        ):
            for resource, amount in status["admission"]["podSetAssignments"][0]["resourceUsage"].items():
                reserved[status["admission"]["clusterQueue"], resource] += int(amount)
    return reserved
