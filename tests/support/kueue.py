"""Building Kueue's objects, and reading them as the exporter does."""

import dataclasses

from kueue_exporter.base.times import format_time
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.model.job import WORKLOAD
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.rows import make_row
from tests.support.replay import feed

GROUP = "kueue.x-k8s.io"
KINDS = [(GROUP, kind) for kind in ("Workload", "LocalQueue", "ClusterQueue", "Cohort", "AdmissionCheck")]
T0 = 1_790_000_000
GPU = "nvidia.com/gpu"
FLAVORS = "couldn't assign flavors to pod set main: "
SHORT = FLAVORS + f"insufficient unused quota for {GPU} in flavor a100, 1 more needed"
TOO_BIG = FLAVORS + f"insufficient quota for {GPU} in flavor a100, request > maximum capacity (8 > 4)"


def at(seconds):
    return format_time(T0 + seconds)


def condition(kind, status, reason="", message="", when=0, **extra):
    return {
        "type": kind,
        "status": str(status),
        "reason": reason or kind,
        "message": message,
        "lastTransitionTime": at(when),
        **extra,
    }


def pending(message, reason="Pending", when=0):
    return condition("QuotaReserved", False, reason, message, when)


def admitted(when=0):
    return [condition("QuotaReserved", True, when=when), condition("Admitted", True, when=when)]


def kueue_object(kind, name, spec, status=None, **metadata):
    return {
        "apiVersion": f"{GROUP}/v1beta2",
        "kind": kind,
        "metadata": {"name": name, "uid": f"uid-{name}", "creationTimestamp": at(0), **metadata},
        "spec": spec,
        "status": status or {},
    }


def pod_set(requests, count=1, name="main", **extra):
    container = {"name": "main", "image": "trainer", "resources": {"requests": requests}}
    return {"name": name, "count": count, "template": {"spec": {"containers": [container]}}, **extra}


def workload(name, *conditions, namespace="ml", queue="main", gpus=1, created=0, **parts):
    """`spec`, `status` and `metadata` are merged over the defaults."""
    status = {"conditions": list(conditions)}
    if any(item["type"] == "QuotaReserved" and item["status"] == "True" for item in conditions):
        assignment = {"name": "main", "resourceUsage": {GPU: str(gpus)}}
        status["admission"] = {"clusterQueue": "team", "podSetAssignments": [assignment]}
    spec = {"queueName": queue, "podSets": [pod_set({GPU: str(gpus)})], **parts.get("spec", {})}
    metadata = {"namespace": namespace, "creationTimestamp": at(created), **parts.get("metadata", {})}
    return kueue_object("Workload", name, spec, status | parts.get("status", {}), **metadata)


def owned_by(name, kind="Job", api_version="batch/v1"):
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": f"uid-{name}", "controller": True}
    return {"ownerReferences": [owner]}


def local_queue(name="main", namespace="ml", cluster_queue="team", **spec):
    status = {"conditions": [condition("Active", True, "Ready")]}
    return kueue_object(
        "LocalQueue", name, {"clusterQueue": cluster_queue, **spec}, status, namespace=namespace
    )


def resource_group(**flavors):
    """Each flavor maps resources to a nominal quota, or to a pair of that and a borrowing limit."""

    def quota(resource, amount):
        nominal, *limit = amount if isinstance(amount, tuple) else (amount,)
        return {"name": resource, "nominalQuota": nominal} | ({"borrowingLimit": limit[0]} if limit else {})

    return {
        "coveredResources": list(next(iter(flavors.values()))),
        "flavors": [
            {"name": name, "resources": [quota(*item) for item in quotas.items()]}
            for name, quotas in flavors.items()
        ],
    }


def cluster_queue(name="team", gpus=4, inactive=None, **spec):
    """`inactive` is the reason and the message of a False Active condition."""
    active = condition("Active", False, *inactive) if inactive else condition("Active", True, "Ready")
    spec = {"resourceGroups": [resource_group(a100={GPU: gpus})], **spec}
    return kueue_object("ClusterQueue", name, spec, {"conditions": [active]})


def cohort(name, gpus=None, **spec):
    quota = {"resourceGroups": [resource_group(a100={GPU: gpus})]} if gpus else {}
    return kueue_object("Cohort", name, quota | spec)


def load(objects, installed=KINDS, **settings):
    exporter = Exporter(Settings(**settings), kaiwo=False, kai=False)
    return exporter, feed(exporter, objects, installed)


def rows_of(exporter, kind=WORKLOAD):
    """Rows as the JSON has them, by namespace and name."""
    result = exporter.evaluate()
    jobs = result.of_kind(kind).in_namespace(None)
    return {(job.namespace, job.name): dataclasses.asdict(make_row(result, job)) for job in jobs}


def row_of(item, *others, **options):
    """The row of the first object, in a cluster that holds only what is given."""
    exporter, _ = load([item, *others], **{"installed": (), **options})
    return rows_of(exporter)[item["metadata"]["namespace"], item["metadata"]["name"]]


def pick(actual, expected):
    """The part of `actual` that `expected` speaks of."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {key: pick(actual[key], value) for key, value in expected.items()}
    return actual


def assert_true_to(rows, truth):
    assert len(rows) == len(truth)
    for expected in truth:
        row = rows[expected["namespace"], expected["name"]]
        row = row | {"disruption": row["disruption"] and row["disruption"]["code"]}
        expected_fields = {key: value for key, value in expected.items() if key != "setup"}
        assert pick(row, expected_fields) == expected_fields, expected["setup"]


# Markup, a script, terminal escapes, a line break and a right-to-left override.
HOSTILE = (
    '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script> '
    "[bold red]x[/] {name} \x1b[2J\x9b\r\nforged\u202e"
)
