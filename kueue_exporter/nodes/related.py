"""What is kept of an object of any kind that a job depends on: an owner, a claim, what adds nodes."""

from typing import Any

import msgspec

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.text import shorten
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.meta import Object, Wire
from kueue_exporter.nodes.api import MarkedMeta
from kueue_exporter.nodes.program_output import status_message

_MOST_CONDITIONS, _MOST_OWNERS, _LONGEST_WORD = 16, 8, 100
_ENDED_CONDITIONS = frozenset({"Complete", "Completed", "Succeeded", "Failed", "Finished"})
_ENDED_STATES = frozenset({"complete", "completed", "succeeded", "failed", "validationfailed"})


# The same name has another type in another kind, so each value is looked at before it is used.
class _Spec(Wire, frozen=True):
    suspend: Any = None
    run_policy: Any = None
    ray_cluster_config: Any = None
    access_modes: Any = None
    storage_class_name: Any = None
    provisioning_class_name: Any = None
    pod_name: Any = None
    selected_node: Any = None
    limits: Any = None
    executor: Any = None
    dynamic_allocation: Any = None
    spark_conf: Any = None


class _Status(Wire, frozen=True):
    conditions: Any = None
    phase: Any = None
    state: Any = None
    reason: Any = None
    message: Any = None
    resources: Any = None
    # What Kaiwo, Spark, KubeRay and JobSet have in place of `state`.
    status: Any = None
    application_state: Any = None
    job_deployment_status: Any = None
    terminal_state: Any = None
    job_id: Any = None
    job_status: Any = None
    executor_state: Any = None
    ray_job_info: Any = None


class AnyObject(Object, frozen=True):
    metadata: MarkedMeta = MarkedMeta()
    spec: _Spec = _Spec()
    status: _Status = _Status()


class Owner(msgspec.Struct, frozen=True, gc=False):
    kind: str
    name: str
    api_version: str = ""


class RelatedCondition(msgspec.Struct, frozen=True, gc=False):
    type: str
    # "True", "False" or "Unknown".
    status: str
    reason: str
    message: str
    since: int | None


class Related(msgspec.Struct, frozen=True, gc=False):
    kind: str
    # Empty for a cluster-scoped object.
    namespace: str
    name: str
    uid: str = ""
    # Its controller first.
    owners: tuple[Owner, ...] = ()
    created: int = 0
    deleted: int | None = None
    suspended: bool = False
    conditions: tuple[RelatedCondition, ...] = ()
    phase: str = ""
    state: str = ""
    reason: str = ""
    message: str = ""
    # A claim's, and the class also a ProvisioningRequest's.
    access_modes: tuple[str, ...] = ()
    class_name: str = ""
    # What its labels ask of Kueue.
    queue: str = ""
    workload_priority_class: str = ""
    prebuilt_workload: str = ""
    # The Pod that a BindRequest binds, and where.
    pod: str = ""
    node: str = ""
    # A NodePool's limits: the resource, how much its nodes have, and the limit.
    limits: tuple[tuple[str, str, str], ...] = ()
    # Only a Namespace's.
    labels: tuple[tuple[str, str], ...] = ()
    # A SparkApplication that runs, asks for a fixed number of executors, and has never had one.
    lacks_executors: bool = False
    # When Ray itself ended a RayJob's job.
    work_ended: int | None = None

    @property
    def ended(self) -> bool:
        """By the conventions of job kinds."""
        return not _ENDED_STATES.isdisjoint((self.phase.lower(), self.state.lower())) or any(
            each.type in _ENDED_CONDITIONS and each.status == "True" for each in self.conditions
        )


def read_related(kind: str, item: AnyObject) -> Related:
    metadata, spec, status = item.metadata, item.spec, item.status
    owners = sorted(metadata.owner_references, key=lambda owner: not owner.controller)[:_MOST_OWNERS]
    conditions = [each for each in _list(status.conditions) if _word(_map(each).get("type"))]
    spark, used = _map(status.application_state), _map(status.resources)
    states = status.job_deployment_status, spark.get("state"), status.terminal_state, status.state
    return Related(
        shared(kind),
        shared(metadata.namespace),
        metadata.name,
        metadata.uid,
        tuple(shared(Owner(each.kind, each.name, each.api_version)) for each in owners),
        parse_time(metadata.creation_timestamp) or 0,
        parse_time(metadata.deletion_timestamp),
        spec.suspend is True or _map(spec.run_policy or spec.ray_cluster_config).get("suspend") is True,
        tuple(_condition(kind, each) for each in conditions[-_MOST_CONDITIONS:]),
        _word(status.phase) or "Pending" * _ray_has_not_begun(status),
        next(filter(None, map(_word, (*states, status.status))), ""),
        _reason(kind, status.reason),
        _message(kind, status.message or spark.get("errorMessage")),
        tuple(map(_word, _list(spec.access_modes)[:4])),
        _word(spec.storage_class_name or spec.provisioning_class_name),
        shared(metadata.labels.queue),
        shared(metadata.labels.priority_class),
        metadata.annotations.prebuilt or metadata.labels.prebuilt,
        _word(spec.pod_name, 253),
        _word(spec.selected_node, 253),
        tuple(
            (_word(name), _word(str(used.get(name, 0))), _word(str(limit)))
            for name, limit in list(_map(spec.limits).items())[:_MOST_CONDITIONS]
            if kind == "NodePool"
        ),
        work_ended=parse_time(_word(_map(status.ray_job_info).get("endTime"))),
        lacks_executors=spark.get("state") == "RUNNING"
        and not status.executor_state
        and _wants_executors(spec),
    )


def read_if_queued(kind: str, item: AnyObject) -> Related | None:
    return read_related(kind, item) if item.metadata.labels.queue else None


def _wants_executors(spec: _Spec) -> bool:
    dynamic = _map(spec.spark_conf).get("spark.dynamicAllocation.enabled") == "true"
    dynamic |= _map(spec.dynamic_allocation).get("enabled") is True
    return bool(_map(spec.executor).get("instances")) and not dynamic


def _ray_has_not_begun(status: _Status) -> bool:
    """A RayJob is Running once its cluster is, whether or not Ray has got the job."""
    deployed = status.job_deployment_status == "Running" and bool(status.job_id)
    return deployed and status.job_status in (None, "", "PENDING")


def _condition(kind: str, condition: dict[str, Any]) -> RelatedCondition:
    return RelatedCondition(
        _word(condition["type"]),
        _word(str(condition.get("status", "Unknown"))),
        _reason(kind, condition.get("reason")),
        _message(kind, condition.get("message")),
        parse_time(_word(condition.get("lastTransitionTime") or condition.get("lastUpdateTime"))),
    )


def _reason(kind: str, value: Any) -> str:
    """Some operators write a whole error there."""
    return _message(kind, value) if isinstance(value, str) and " " in value else _word(value)


def _message(kind: str, value: Any) -> str:
    return status_message(kind, value) if value and isinstance(value, str) else ""


def _word(value: Any, longest: int = _LONGEST_WORD) -> str:
    return shared(shorten(value, longest)) if value and isinstance(value, str) else ""


def _map(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
