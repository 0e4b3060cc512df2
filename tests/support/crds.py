"""CustomResourceDefinitions: the real ones where REAL_CRDS names their folder, else small ones of ours."""

import os
from pathlib import Path

import yaml

KUEUE = "kueue.x-k8s.io"
NAMESPACED = {"Workload", "LocalQueue", "PodGroup"}
KUEUE_KINDS = [
    "Workload",
    "LocalQueue",
    "ClusterQueue",
    "AdmissionCheck",
    "ResourceFlavor",
    "WorkloadPriorityClass",
]
YOUNGER_KUEUE_KINDS = ["Cohort", "Topology"]
# The stored version comes first.
PRODUCTS = {
    "kueue-v0.12.3": [(KUEUE, kind, ["v1beta1"]) for kind in KUEUE_KINDS]
    + [(KUEUE, kind, ["v1alpha1"]) for kind in YOUNGER_KUEUE_KINDS],
    "kueue-v0.19.2": [(KUEUE, kind, ["v1beta2", "v1beta1"]) for kind in KUEUE_KINDS + YOUNGER_KUEUE_KINDS],
    "kaiwo": [("kaiwo.silogen.ai", "KaiwoQueueConfig", ["v1alpha1"])],
    "kai": [
        ("scheduling.run.ai", "Queue", ["v2"]),
        ("scheduling.run.ai", "PodGroup", ["v2alpha2"]),
        ("kai.scheduler", "Config", ["v1"]),
        ("kai.scheduler", "SchedulingShard", ["v1"]),
    ],
}


def plural(kind):
    name = kind.lower()
    if name.endswith("y"):
        return name[:-1] + "ies"
    return name + ("es" if name.endswith("s") else "s")


def small_crd(group, kind, versions):
    """A definition that accepts any content."""
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural(kind)}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
        },
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural(kind)},
            "scope": "Namespaced" if kind in NAMESPACED else "Cluster",
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": version == versions[0],
                    "subresources": {"status": {}},
                    "schema": {
                        "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
                    },
                }
                for version in versions
            ],
        },
    }


def definitions(product, small=False):
    folder = os.environ.get("REAL_CRDS")
    if small or not folder:
        return [small_crd(*entry) for entry in PRODUCTS[product]]
    paths = sorted(Path(folder, product).glob("*.yaml"))
    assert paths, f"REAL_CRDS holds no {product}"
    return [yaml.load(path.read_text(), yaml.CSafeLoader) for path in paths]
