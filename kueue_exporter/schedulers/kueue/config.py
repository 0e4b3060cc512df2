"""Kueue's own configuration, from its ConfigMap."""

import math
from dataclasses import dataclass

import msgspec
import yaml

from kueue_exporter.base.text import NAMESPACE_NAME
from kueue_exporter.base.times import parse_duration
from kueue_exporter.kube.decoding import without_nulls
from kueue_exporter.kube.informer.objects import Objects
from kueue_exporter.kube.meta import Object, Wire
from kueue_exporter.kube.quantity import Quantity
from kueue_exporter.model.codes import Code
from kueue_exporter.model.job import Diagnosis, Job
from kueue_exporter.model.settings import PodsReadyTimeouts
from kueue_exporter.schedulers.kueue.api import LabelSelector

CONFIG_MAP = "kueue-manager-config"
_LARGEST_FILE = 100_000


class _Data(msgspec.Struct, frozen=True, gc=False):
    file: str = msgspec.field(default="", name="controller_manager_config.yaml")


class ConfigMap(Object, frozen=True):
    data: _Data = _Data()


class _RequeuingStrategy(Wire, frozen=True):
    timestamp: str = ""


class _WaitForPodsReady(Wire, frozen=True):
    enable: bool = False  # v1beta1
    timeout: str = ""
    recovery_timeout: str = ""
    unscheduled_timeout: str = ""
    requeuing_strategy: _RequeuingStrategy = _RequeuingStrategy()


class _LeaderElection(Wire, frozen=True):
    leader_elect: bool = True
    resource_name: str = ""
    resource_namespace: str = ""


class _Integrations(Wire, frozen=True):
    frameworks: tuple[str, ...] = ()


class Transformation(Wire, frozen=True):
    input: str = ""
    strategy: str = "Retain"
    multiply_by: str = ""
    outputs: dict[str, Quantity] = msgspec.field(default_factory=dict)


class DeviceClassMapping(Wire, frozen=True):
    name: str = ""
    device_class_names: tuple[str, ...] = ()
    # With any, quota is charged by what the devices offer, and not by their number.
    sources: tuple[object, ...] = ()


class _FairSharing(Wire, frozen=True):
    enable: bool = False  # v1beta1


class _Resources(Wire, frozen=True):
    exclude_resource_prefixes: tuple[str, ...] = ()
    transformations: tuple[Transformation, ...] = ()
    device_class_mappings: tuple[DeviceClassMapping, ...] = ()
    quota_check_strategy: str = ""


class _Configuration(Wire, frozen=True):
    api_version: str = ""
    wait_for_pods_ready: _WaitForPodsReady = _WaitForPodsReady()
    leader_election: _LeaderElection = _LeaderElection()
    integrations: _Integrations = _Integrations()
    resources: _Resources = _Resources()
    fair_sharing: _FairSharing | None = None
    managed_jobs_namespace_selector: LabelSelector | None = None
    feature_gates: dict[str, bool] = msgspec.field(default_factory=dict)


@dataclass(frozen=True)
class Config:
    """What is empty is as Kueue has it by default, or not known."""

    timeouts: PodsReadyTimeouts = PodsReadyTimeouts()  # noqa: RUF009 (it is frozen)
    # A Workload that timed out keeps its queue position, and does not go to the back.
    requeues_by_creation: bool = False
    leader_elect: bool = True
    lease_name: str = ""
    lease_namespace: str = ""
    frameworks: frozenset[str] = frozenset()
    excluded_resource_prefixes: tuple[str, ...] = ()
    transformations: tuple[Transformation, ...] = ()
    device_classes: tuple[DeviceClassMapping, ...] = ()
    ignores_undeclared_resources: bool = False
    # Quota that Kueue works out from other resources, or from device classes.
    derived_resources: frozenset[str] = frozenset()
    unscheduled_timeout: float | None = None
    fair_sharing: bool = False
    managed_namespaces: LabelSelector | None = None
    feature_gates: tuple[tuple[str, bool], ...] = ()
    # Where its ConfigMap is. Empty if none has been read.
    namespace: str = ""


def apply_config(workloads: Objects[Job], config: Config, flags: PodsReadyTimeouts) -> Objects[Job]:
    """With the deadlines and the places in the queue that depend on it."""
    changed = {}
    for key, job in workloads.items():
        if job.diagnosis.pods_not_ready or job.diagnosis.disruption:
            diagnosis, since = _with_deadline(job.diagnosis, config, flags), _queued_since(job, config)
            if diagnosis is not job.diagnosis or since != job.queued_since:
                changed[key] = msgspec.structs.replace(job, diagnosis=diagnosis, queued_since=since)
    return workloads.with_records(changed)


def _with_deadline(diagnosis: Diagnosis, config: Config, flags: PodsReadyTimeouts) -> Diagnosis:
    """With the configuration's PodsReady deadline, unless a flag or the Workload has given one."""
    if not (diagnosis.pods_not_ready and diagnosis.since) or diagnosis.deleting or diagnosis.evicting:
        return diagnosis
    flag, timeout = flags.start, config.timeouts.start
    if diagnosis.recovering:
        flag, timeout = flags.recovery, config.timeouts.recovery
    deadline = diagnosis.deadline
    if not deadline and flag is None and timeout:
        deadline = diagnosis.since + timeout
    if diagnosis.unscheduled and config.unscheduled_timeout:
        deadline = min(diagnosis.since + config.unscheduled_timeout, deadline or math.inf)
    return (
        diagnosis if deadline == diagnosis.deadline else msgspec.structs.replace(diagnosis, deadline=deadline)
    )


def _queued_since(job: Job, config: Config) -> int:
    evicted = job.diagnosis.disruption
    if evicted is None or evicted.code is not Code.PODS_READY_TIMEOUT:
        return job.queued_since
    return (job.created if config.requeues_by_creation else evicted.since) or job.queued_since


def read_config(config_map: ConfigMap) -> Config:
    text = config_map.data.file
    if not text or len(text) > _LARGEST_FILE:
        raise ValueError(
            f"controller_manager_config.yaml is missing, or has over {_LARGEST_FILE:,} characters"
        )
    try:
        document = yaml.safe_load(text)
    except yaml.YAMLError:
        # The parser's own message would quote the file.
        raise ValueError("controller_manager_config.yaml is not YAML") from None
    read = msgspec.convert(_set_fields(document), _Configuration, strict=False)
    wait, election = read.wait_for_pods_ready, read.leader_election
    older = read.api_version.endswith("/v1beta1")
    on = wait.enable or not older
    return Config(
        _timeouts(wait, older) if on else PodsReadyTimeouts(),
        on and wait.requeuing_strategy.timestamp == "Creation",
        election.leader_elect,
        election.resource_name,
        # It becomes part of a request's path.
        election.resource_namespace if NAMESPACE_NAME.fullmatch(election.resource_namespace) else "",
        frameworks=frozenset(read.integrations.frameworks),
        excluded_resource_prefixes=read.resources.exclude_resource_prefixes,
        transformations=read.resources.transformations,
        device_classes=read.resources.device_class_mappings,
        ignores_undeclared_resources=read.resources.quota_check_strategy == "IgnoreUndeclared",
        derived_resources=frozenset(
            [name for each in read.resources.transformations for name in each.outputs]
            + [each.name for each in read.resources.device_class_mappings]
        ),
        unscheduled_timeout=parse_duration(wait.unscheduled_timeout or "0") or None,
        fair_sharing=read.fair_sharing is not None and (read.fair_sharing.enable or not older),
        managed_namespaces=read.managed_jobs_namespace_selector,
        feature_gates=tuple(read.feature_gates.items()),
        namespace=config_map.metadata.namespace,
    )


def read_if_of_kueue(config_map: ConfigMap) -> Config | None:
    """Other controllers use the same file name."""
    return read_config(config_map) if "config.kueue.x-k8s.io/" in config_map.data.file else None


def _set_fields(document: object) -> object:
    """Only the sections that we read, so that aliases elsewhere are never expanded."""
    if not isinstance(document, dict):
        return document
    return {
        key: without_nulls(document[key])
        for key in _Configuration.__struct_encode_fields__
        if document.get(key) or document.get(key) == {}
    }


def _timeouts(wait: _WaitForPodsReady, older: bool) -> PodsReadyTimeouts:
    """A default counts only where a Workload has a PodsReady condition, so the feature is on.

    The recovery timeout has followed the other since v0.16. A v1beta1 file may be older, so it gives none.
    """
    start = parse_duration(wait.timeout or "0") or (300 if older else 1800)
    recovery = parse_duration(wait.recovery_timeout) if wait.recovery_timeout else None if older else start
    return PodsReadyTimeouts(start, recovery or None)
