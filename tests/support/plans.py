"""Queue manifests, the same objects as a cluster has them, and `plan` on both."""

import json

from click.testing import CliRunner

from kueue_exporter.cli.main import main
from tests.support.kueue import (
    GPU,
    GROUP,
    SHORT,
    admitted,
    owned_by,
    pending,
    pod_set,
    resource_group,
    workload,
)
from tests.support.manifests import invoke

SPOT = {"key": "spot", "value": "true", "effect": "NoSchedule"}


def written(kind, name, namespace=None, api_version=f"{GROUP}/v1beta2", **spec):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def queue(name="team", gpus=4, groups=None, **spec):
    groups = groups or [resource_group(a100={GPU: gpus})]
    spec = {"namespaceSelector": {}, "resourceGroups": groups} | spec
    return written("ClusterQueue", name, **{key: value for key, value in spec.items() if value is not None})


def local(namespace="ml", cluster_queue="team", **spec):
    return written("LocalQueue", "main", namespace, clusterQueue=cluster_queue, **spec)


def flavor(name="a100", **spec):
    return written("ResourceFlavor", name, **spec)


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def waiting(name, gpus=1, message=SHORT, namespace="ml", priority=0, requests=None, created=0, **pod):
    pods = pod_set(requests or {GPU: str(gpus)})
    pods["template"]["spec"] |= pod
    spec = {"podSets": [pods], "priority": priority}
    return workload(
        name, pending(message), namespace=namespace, created=created, spec=spec, metadata=owned_by(name)
    )


def running(name, gpus=4, namespace="ml", cluster_queue="team", conditions=None):
    item = workload(name, *conditions or admitted(), namespace=namespace, gpus=gpus)
    item["status"]["admission"]["clusterQueue"] = cluster_queue
    item["status"]["admission"]["podSetAssignments"][0]["flavors"] = {GPU: "a100"}
    return item


def kai_queue(name, parent=None, limit=8, quota=0):
    unlimited = {"quota": -1, "limit": -1}
    resources = {"gpu": {"quota": quota, "limit": limit}, "cpu": unlimited, "memory": unlimited}
    spec = {"resources": resources} | ({"parentQueue": parent} if parent else {})
    return written("Queue", name, api_version="scheduling.run.ai/v2", **spec)


def kaiwo(*queues, flavors=("a100",), name="kaiwo"):
    """Each queue is a ClusterQueue and its namespaces."""
    entries = [
        {"name": q["metadata"]["name"], "spec": q["spec"], "namespaces": list(ns)} for q, *ns in queues
    ]
    spec = {"clusterQueues": entries, "resourceFlavors": [{"name": each} for each in flavors]}
    return written("KaiwoQueueConfig", name, api_version="kaiwo.silogen.ai/v1alpha1", **spec)


def run_plan(folder, state, manifests, *flags):
    """With no `state`, there is no cluster."""
    arguments, stdin = ["plan", *["-"] * bool(manifests), *flags], json.dumps(manifests)
    if state is None:
        return CliRunner().invoke(main, [*arguments, "--no-cluster"], stdin, catch_exceptions=False)
    return invoke(folder, state, *arguments, stdin=stdin)


def plan(folder, state, manifests, *flags):
    result = run_plan(folder, state, manifests, *flags, "-o", "json")
    assert result.exit_code in (0, 4), result.stderr
    answer = json.loads(result.stdout)
    assert answer["harm"] == (result.exit_code == 4)
    return answer


def effects(answer):
    return {job["name"]: job["effect"] for job in answer["jobs"]}


def subjects(rows):
    return [f"{each['subject']['kind']} {each['subject']['name']}" for each in rows]
