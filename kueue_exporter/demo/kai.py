"""The demo's KAI: jobs that come and go, four that are stuck, an orphaned Queue and an ageing certificate."""

import base64
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from kueue_exporter.base.times import format_time
from kueue_exporter.demo.builders import TICK_SECONDS
from kueue_exporter.kube.informer.memory import JsonObject

_MINUTE, _DAY = 60, 86400
_NAMESPACE, _CONTROLLER = "kai-scheduler", "queue-controller"
# Each team has a namespace and a Queue of its name. Someone has deleted the Queue "sciences".
_PARENTS = {"applied": "", "speech": "applied", "ranking": "applied", "genomics": "sciences"}

_NO_NODE = "Resources were not found for pod due to: no nodes with enough resources were found: "
_NODES_FULL = ("PodSchedulingErrors", _NO_NODE + "12 node(s) didn't have enough resources: GPUs.")
_WRONG_NODES = ("PodSchedulingErrors", _NO_NODE + "12 node(s) didn't match Pod's node affinity/selector.")
_ORPHANED = ("QueueDoesNotExist", "Queue 'genomics' does not exist")
_TOO_BIG = (
    "OverLimit",
    "speech quota has reached the allowable limit of GPUs. "
    "Limit is 32 GPUs, currently 24 GPUs allocated and workload requested 64 GPUs",
)
# Team, name, minutes of waiting when the demo opens, GPUs, and KAI's reason with its message.
_STUCK = (
    ("genomics", "fold-proteins", 95, 8, _ORPHANED),
    ("genomics", "align-reads", 41, 2, _ORPHANED),
    ("speech", "asr-large", 190, 64, _TOO_BIG),
    ("ranking", "embed-catalog", 52, 4, _WRONG_NODES),
)

# In ticks of a job's life. A new one arrives every few ticks.
_ARRIVAL, _STARTS, _FINISHES, _IS_DELETED = 4, 14, 62, 74
# The queue controller restarts for half a minute in every ten.
_RESTART_EVERY, _RESTART_LASTS = 120, 6


def objects(started: int, tick: int) -> list[JsonObject]:
    # Ticks since the controller last went down. The demo opens midway between two restarts.
    moment = (tick + _RESTART_EVERY // 2) % _RESTART_EVERY
    up = moment >= _RESTART_LASTS
    changed = format_time(started + (tick - moment + (_RESTART_LASTS if up else 0)) * TICK_SECONDS)
    return [
        _config(up, changed),
        _deployment(up, changed),
        _webhook_configuration(started),
        *(_queue(name, list(_passing_jobs(started, tick))) for name in _PARENTS),
        *(
            _pod_group(team, name, started - minutes * _MINUTE, _waiting(gpus, *why))
            for team, name, minutes, gpus, why in _STUCK
        ),
        *_passing_jobs(started, tick),
    ]


def _object(api_version: str, kind: str, metadata: JsonObject, **fields: object) -> JsonObject:
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def _queue(name: str, pod_groups: list[JsonObject]) -> JsonObject:
    below = [
        group for group in pod_groups if name in (group["spec"]["queue"], _PARENTS[group["spec"]["queue"]])
    ]
    held = (group["status"].get("resourcesStatus", {}).get("allocated", {}) for group in below)
    gpus = sum(int(amounts.get("nvidia.com/gpu", 0)) for amounts in held)
    quota = 16 if _PARENTS[name] else 32
    unlimited = {"quota": -1, "limit": -1}
    resources = {"gpu": {"quota": quota, "limit": 2 * quota}, "cpu": unlimited, "memory": unlimited}
    spec, status = {"parentQueue": _PARENTS[name], "resources": resources}, {"allocated": _gpus(gpus)}
    return _object("scheduling.run.ai/v2", "Queue", {"name": name}, spec=spec, status=status)


def _passing_jobs(started: int, tick: int) -> Iterator[JsonObject]:
    for age in range(tick % _ARRIVAL, _IS_DELETED, _ARRIVAL):
        number = 1000 + (tick - age) // _ARRIVAL
        created = started + (tick - age) * TICK_SECONDS
        gpus = 2 ** (number % 3)
        held = _gpus(gpus) if age < _FINISHES else {}
        running = {"resourcesStatus": {"requested": held, "allocated": held}}
        team = "ranking" if number % 5 < 2 else "speech"
        job = _pod_group(team, f"train-{number}", created, _waiting(gpus, *_NODES_FULL))
        if age >= _STARTS:
            start = format_time(created + _STARTS * TICK_SECONDS)
            job["metadata"]["annotations"] = {"kai.scheduler/last-start-timestamp": start}
            job["status"] = running
        yield job


def _gpus(count: int) -> JsonObject:
    return {"nvidia.com/gpu": str(count)}


def _waiting(gpus: int, reason: str, message: str) -> JsonObject:
    reasons = [{"reason": reason, "message": message}]
    return {
        "resourcesStatus": {"requested": _gpus(gpus)},
        "schedulingConditions": [{"type": "UnschedulableOnNodePool", "status": "True", "reasons": reasons}],
    }


def _pod_group(team: str, name: str, created: int, status: JsonObject) -> JsonObject:
    metadata = {"namespace": team, "name": f"pg-{name}", "creationTimestamp": format_time(created)}
    return _object("scheduling.run.ai/v2alpha2", "PodGroup", metadata, spec={"queue": team}, status=status)


def _condition(name: str, true: bool, changed: str, complaint: str = "") -> JsonObject:
    message = "" if true else complaint
    return {"type": name, "status": str(true), "lastTransitionTime": changed, "message": message}


def _config(up: bool, changed: str) -> JsonObject:
    conditions = [
        _condition("Reconciling", False, changed),
        _condition("Deployed", True, changed),
        _condition("DependenciesFulfilled", True, changed),
        _condition("Available", up, changed, "QueueController: not available"),
        _condition("Ready", up, changed, "System not ready"),
    ]
    return _object("kai.scheduler/v1", "Config", {"name": "kai-config"}, status={"conditions": conditions})


def _deployment(up: bool, changed: str) -> JsonObject:
    conditions = [_condition("Available", up, changed)]
    status = {"updatedReplicas": 1, "availableReplicas": int(up), "conditions": conditions}
    return _object("apps/v1", "Deployment", {"namespace": _NAMESPACE, "name": _CONTROLLER}, status=status)


def _webhook_configuration(started: int) -> JsonObject:
    client = {"service": {"namespace": _NAMESPACE, "name": _CONTROLLER}, "caBundle": _ca_bundle(started)}
    return _object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        {"name": "kai-queue-validation-v2", "labels": {"app": _CONTROLLER}},
        webhooks=[{"name": "queue-validation.kai.scheduler", "clientConfig": client}],
    )


@lru_cache(maxsize=1)
def _ca_bundle(started: int) -> str:
    """A certificate with nine days left. It protects nothing, and a blank key keeps every run the same."""
    key = Ed25519PrivateKey.from_private_bytes(bytes(32))
    name = x509.Name.from_rfc4514_string(f"CN={_CONTROLLER}.{_NAMESPACE}.svc")
    issued, expires = (datetime.fromtimestamp(started + days * _DAY, UTC) for days in (-356, 9))
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, issued, expires).sign(key, None)
    return base64.b64encode(certificate.public_bytes(Encoding.PEM)).decode()
