"""KAI's objects, in shapes that its CRDs and the API server accept."""

import base64
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from kueue_exporter.base.times import format_time
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.model.job import POD_GROUP
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.metrics.kai import METRICS
from tests.support.kueue import rows_of
from tests.support.pods import pod
from tests.support.replay import feed, scrape_of

GPU = "nvidia.com/gpu"
FAR_OFF = 4_000_000_000
SERVICE = {"namespace": "kai-scheduler", "name": "queue-controller"}
NO_QUEUE = {"reason": "QueueDoesNotExist", "message": "Queue 'team' does not exist"}
INSTALLED = [
    ("scheduling.run.ai", "PodGroup"),
    ("scheduling.run.ai", "Queue"),
    ("kai.scheduler", "Config"),
    ("apps", "Deployment"),
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
]


def started_kai(*objects, **options):
    exporter = Exporter(Settings(**options), kaiwo=False)
    return exporter, feed(exporter, objects, INSTALLED)


def findings(exporter):
    return list(exporter.evaluate().kai.findings)


def watched(exporter):
    return list(exporter.stores.kai.wanted())


def pod_group_rows(exporter):
    return rows_of(exporter, POD_GROUP)


def kai_series(exporter):
    return [each for metric in METRICS for each in scrape_of(exporter).series(metric.name)]


def refusal(*reasons, at=2000, **changes):
    fixed = {"type": "UnschedulableOnNodePool", "status": "True", "reason": "Unschedulable"}
    return fixed | {"lastTransitionTime": format_time(at), "reasons": list(reasons)} | changes


def pod_group(
    *conditions, name="pg", namespace="team", queue="team", created=1000, started=0, evicted=0, **resources
):
    """It asks for one GPU and holds nothing, unless `requested` or `allocated` say otherwise."""
    times = {"start": started, "eviction": evicted}
    return {
        "apiVersion": "scheduling.run.ai/v2alpha2",
        "kind": "PodGroup",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "creationTimestamp": format_time(created),
            "annotations": {
                f"kai.scheduler/last-{event}-timestamp": format_time(at) for event, at in times.items() if at
            },
        },
        "spec": {"queue": queue},
        "status": {
            "resourcesStatus": {"requested": {GPU: "1"}} | resources,
            "schedulingConditions": list(conditions),
        },
    }


def queue(name, parent=""):
    spec = {"parentQueue": parent} if parent else {}
    return {"apiVersion": "scheduling.run.ai/v2", "kind": "Queue", "metadata": {"name": name}, "spec": spec}


def department(used=0):
    """`team` and `sibling` in `dept`, and `elsewhere`. Each has a quota of 4 GPUs and a limit of 8."""
    queues = [queue("dept"), queue("team", "dept"), queue("sibling", "dept"), queue("elsewhere")]
    for each in queues:
        each["spec"]["resources"] = {"gpu": {"quota": 4, "limit": 8}}
    queues[0]["status"] = {"allocated": {GPU: str(used)}}
    return queues


def stopped_by(name, reason="OverLimit", asked=1, details=True):
    message = f"{name} quota has reached the allowable limit of GPUs. Limit is 8 GPUs, currently 8 GPUs "
    message += f"allocated and workload requested {asked} GPUs"
    more = {"details": {"queueDetails": {"name": name}}} if details else {}
    return refusal({"reason": reason, "message": message} | more)


def runs(name, queue, gpus, preemptible=True, namespace="ml", **parts):
    held = {GPU: str(gpus), "cpu": "1"}
    parts |= {"allocated": held, "allocatedNonPreemptible": {} if preemptible else held}
    return pod_group(name=name, namespace=namespace, queue=queue, started=1500, **parts)


def member(group, status, on="", **parts):
    metadata = {"annotations": {"pod-group-name": group}}
    return pod(f"worker-of-{group}", status, on, None, metadata=metadata, **parts)


def conditions(message="", **statuses):
    common = {"reason": "available", "message": message, "lastTransitionTime": format_time(3000)}
    return [{"type": name, "status": str(status)} | common for name, status in statuses.items()]


def config(name="kai-config", namespace=None, status=None, **controller):
    return {
        "apiVersion": "kai.scheduler/v1",
        "kind": "Config",
        "metadata": {"name": name},
        "spec": {"queueController": controller} | ({"namespace": namespace} if namespace else {}),
        "status": {"conditions": status or conditions(Ready=True, Reconciling=False)},
    }


def deployment_status(available=1, updated=1, condition=True):
    counts = {"replicas": 2, "readyReplicas": available, "availableReplicas": available}
    return counts | {"updatedReplicas": updated, "conditions": conditions(Available=condition)}


def deployment(namespace="kai-scheduler", name="queue-controller", replicas=1, **status):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "none"}]}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
        "status": deployment_status(**status),
    }


def shard(name="default", available=True, pool="", **args):
    return {
        "apiVersion": "kai.scheduler/v1",
        "kind": "SchedulingShard",
        "metadata": {"name": name},
        "spec": {"partitionLabelValue": pool, "args": args},
        "status": {"conditions": conditions(Available=available)},
    }


def scheduler(shard="default", **options):
    return deployment(name=f"kai-scheduler-{shard}", **options)


def certificate(expiry=FAR_OFF):
    key, name = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=queue-controller")
    issued, expires = (datetime.fromtimestamp(moment, UTC) for moment in (0, expiry))
    signed = x509.CertificateBuilder(name, name, key.public_key(), 1, issued, expires).sign(key, None)
    return signed.public_bytes(Encoding.PEM)


CA = certificate()


def webhook(name="kai-queue-validation-v2", ca=CA, app="queue-controller", **client):
    """It has no rules, so an API server never calls it."""
    client = (client or {"service": SERVICE}) | {"caBundle": base64.b64encode(ca).decode()}
    hook = {
        "name": "queue-validation.kai.scheduler",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name, "labels": {"app": app}},
        "webhooks": [hook | {"clientConfig": client}],
    }


def webhook_problems(scrape):
    values = scrape.by("kai_webhook_problems", "problem")
    assert len(values) == 5
    return {problem for problem, value in values.items() if value}
