"""The pod sets that Kueue makes of a SparkApplication. It counts neither `cores` nor the memory overhead."""

import re
from dataclasses import replace

import msgspec

from kueue_exporter.kube.informer.memory import JsonObject
from kueue_exporter.kube.meta import Wire
from kueue_exporter.kube.quantity import Quantity
from kueue_exporter.nodes.placement import Affinity, Toleration
from kueue_exporter.schedulers.kueue.check.manifests import (
    Beside,
    BrokenManifest,
    Container,
    Count,
    Manifest,
    Metadata,
    PodSet,
    PodSpec,
    Requirements,
    Template,
    read_field,
)


class _Gpu(Wire, frozen=True):
    name: str = ""
    quantity: Count = 0


class _Role(Wire, frozen=True):
    instances: Count = 0
    core_request: Quantity = ""
    core_limit: Quantity = ""
    memory: str = ""
    memory_limit: str = ""
    gpu: _Gpu = _Gpu()
    sidecars: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    priority_class_name: str = ""
    scheduler_name: str = ""
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: dict[str, str] = msgspec.field(default_factory=dict)


def read_spark_application(job: Manifest, item: JsonObject, _: Beside) -> Manifest:
    pod_sets = _pod_set(item, "driver"), _pod_set(item, "executor")
    return replace(
        job,
        pod_sets=pod_sets,
        spark_mode=read_field(item, "spec.mode", str, "cluster"),
        autoscales=read_field(item, "spec.dynamicAllocation.enabled", bool, False),
    )


def _pod_set(item: JsonObject, name: str) -> PodSet:
    role = read_field(item, f"spec.{name}", _Role)
    requests = {"cpu": role.core_request, "memory": _from_java(role.memory)}
    limits = {
        "cpu": role.core_limit,
        "memory": _from_java(role.memory_limit),
        role.gpu.name: role.gpu.quantity,
    }
    try:
        resources = Requirements(_those_set(requests), _those_set(limits))
    except ValueError as error:
        raise BrokenManifest(f"spec.{name}: {error}") from None
    spec = PodSpec(
        (Container(name, resources), *role.sidecars),
        role.init_containers,
        node_selector=role.node_selector,
        affinity=role.affinity,
        tolerations=role.tolerations,
        priority_class_name=role.priority_class_name,
        scheduler_name=role.scheduler_name,
    )
    own = read_field(item, f"spec.{name}.template.metadata", Metadata)
    metadata = Metadata(labels=own.labels | role.labels, annotations=own.annotations | role.annotations)
    return PodSet(Template(spec, metadata), name, 1 if name == "driver" else role.instances)


def _those_set(amounts: dict[str, Quantity]) -> dict[str, Quantity]:
    return {name: amount for name, amount in amounts.items() if name and amount}


def _from_java(memory: str) -> str:
    """To Java, 512m is 512 MiB."""
    found = re.fullmatch("([0-9]+)([kmgtp])b?", memory.lower())
    return f"{found[1]}{found[2].upper()}i" if found else memory
