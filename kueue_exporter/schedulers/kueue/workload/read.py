"""From a Workload to a Job."""

from msgspec.structs import replace

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.base.times import parse_time
from kueue_exporter.core.codes import ADMITTED, FINISHED, PENDING, Code
from kueue_exporter.core.job import WORKLOAD, Amounts, Job
from kueue_exporter.core.settings import PodsReadyTimeouts
from kueue_exporter.kube.meta import main_owner
from kueue_exporter.schedulers.kueue.api import Workload, WorkloadStatus
from kueue_exporter.schedulers.kueue.workload import admission, history, resources, shape
from kueue_exporter.schedulers.kueue.workload.classify import classify
from kueue_exporter.schedulers.kueue.workload.conditions import Conditions

_UNPLACED = Code.TOPOLOGY_PLACEMENT_FAILED
_NOT_WRITTEN = WorkloadStatus().resource_requests


def read_workload(timeouts: PodsReadyTimeouts, workload: Workload) -> Job:
    metadata, conditions = workload.metadata, Conditions(workload)
    diagnosis = classify(workload, conditions, timeouts)
    requests: Amounts = ()
    minimums: tuple[Amounts, ...] = ()
    pods = None
    if diagnosis.phase is PENDING:
        pods = shape.pod_specs(workload)
        outdated = diagnosis.blocker is not None and diagnosis.blocker.stale
        # From v0.20 Kueue stamps its old message with each new generation.
        if not outdated and metadata.generation > 1 and resources.has_shrunk(workload):
            outdated = True
            diagnosis = replace(diagnosis, stale=diagnosis.stale or diagnosis.evidence is diagnosis.blocker)
        requests, minimums = resources.requested(workload, outdated)
        if outdated or workload.status.resource_requests == _NOT_WRITTEN:
            minimums = shape.proven(minimums, pods)
    elif diagnosis.phase is not FINISHED and not diagnosis.released:
        requests = resources.held(workload) or resources.requested(workload)[0]
    owners, owner = metadata.owner_references, main_owner(metadata.owner_references)
    return Job(
        kind=WORKLOAD,
        namespace=shared(metadata.namespace),
        name=metadata.name,
        uid=metadata.uid,
        diagnosis=diagnosis,
        created=parse_time(metadata.creation_timestamp),
        local_queue=shared(workload.spec.queue_name[:MAX_NAME_LENGTH]),
        cluster_queue=shared(workload.status.admission.cluster_queue[:MAX_NAME_LENGTH]),
        owner_kind=shared(owner.kind[:MAX_NAME_LENGTH]),
        owner_name=owner.name[:MAX_NAME_LENGTH],
        owners=tuple((each.kind, each.name) for each in owners) if len(owners) > 1 else (),
        priority=workload.spec.priority,
        queued_since=history.queued_since(workload, conditions),
        requeued=history.requeued(conditions) if diagnosis.phase is ADMITTED else None,
        requests=requests,
        minimums=minimums,
        placements=shape.placements(workload, pods) if pods else (),
        reservation=admission.reservation(workload, conditions) if diagnosis.phase is not PENDING else None,
        time_limit=admission.time_limit(workload),
        preemptor_uid=admission.preemptor_uid(conditions),
        shape=shape.shape_of(workload, pods) if pods else 0,
        constraints=shape.constraints(workload, pods) if pods and diagnosis.code is _UNPLACED else (),
        last_preempted=history.last_preempted(diagnosis, conditions) if diagnosis.evictions else 0,
        admission=admission.of_pods(workload, conditions) if diagnosis.phase is ADMITTED else None,
    )
