"""From a Workload to a Job."""

from msgspec.structs import replace

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.meta import main_owner
from kueue_exporter.model.codes import ADMITTED, FINISHED, PENDING, Code
from kueue_exporter.model.job import WORKLOAD, Job, shared_diagnosis
from kueue_exporter.model.settings import PodsReadyTimeouts
from kueue_exporter.schedulers.kueue.api import Workload
from kueue_exporter.schedulers.kueue.workload import admission, requeues, resources
from kueue_exporter.schedulers.kueue.workload.classify import classify
from kueue_exporter.schedulers.kueue.workload.conditions import Conditions
from kueue_exporter.schedulers.kueue.workload.wants import wants_of

_EVICTED = ("Evicted", "Preempted")
_UNPLACED = Code.TOPOLOGY_PLACEMENT_FAILED


def read_workload(timeouts: PodsReadyTimeouts, workload: Workload) -> Job:
    metadata, conditions = workload.metadata, Conditions(workload)
    diagnosis = shared_diagnosis(classify(workload, conditions, timeouts))
    owners, owner = metadata.owner_references, main_owner(metadata.owner_references)
    limit = workload.spec.maximum_execution_time_seconds
    created, evicted = parse_time(metadata.creation_timestamp), not conditions.all.keys().isdisjoint(_EVICTED)
    job = Job(
        kind=WORKLOAD,
        namespace=shared(metadata.namespace),
        name=metadata.name,
        uid=metadata.uid,
        diagnosis=diagnosis,
        created=created,
        local_queue=shared(workload.spec.queue_name[:MAX_NAME_LENGTH]),
        cluster_queue=shared(workload.status.admission.cluster_queue[:MAX_NAME_LENGTH]),
        owner_kind=shared(owner.kind[:MAX_NAME_LENGTH]),
        owner_name=owner.name[:MAX_NAME_LENGTH],
        owner_api_version=shared(owner.api_version[:MAX_NAME_LENGTH]),
        owners=tuple((each.kind, each.name) for each in owners) if len(owners) > 1 else (),
        priority=workload.spec.priority,
        queued_since=(evicted and requeues.sent_to_the_back(conditions)) or created or 0,
        time_limit=None if limit is None else admission.time_limit(workload, limit),
        preemptor=admission.preemptor(conditions) if evicted else "",
        last_preempted=requeues.last_preempted(diagnosis, conditions) if evicted else 0,
        earlier=requeues.earlier_runs(workload, conditions) if evicted else None,
    )
    if diagnosis.phase is PENDING:
        return _with_what_it_asks_for(job, workload)
    return _with_what_it_holds(job, workload, conditions)


def _with_what_it_asks_for(job: Job, workload: Workload) -> Job:
    diagnosis = job.diagnosis
    wants = wants_of(workload, outdated=diagnosis.blocker is not None and diagnosis.blocker.stale)
    if wants.has_shrunk and diagnosis.evidence is diagnosis.blocker:
        job = replace(job, diagnosis=replace(diagnosis, stale=True))
    constraints = wants.constraints if diagnosis.code is _UNPLACED else ()
    return replace(job, requests=wants.requests, ask=wants.ask, shape=wants.shape, constraints=constraints)


def _with_what_it_holds(job: Job, workload: Workload, conditions: Conditions) -> Job:
    phase = job.diagnosis.phase
    holds = phase is not FINISHED and not job.diagnosis.released
    return replace(
        job,
        reservation=admission.reservation(workload, conditions),
        requests=(resources.held(workload) or resources.requested(workload)[0]) if holds else (),
        requeued=requeues.requeued(conditions) if phase is ADMITTED else None,
        admission=admission.of_pods(workload, conditions) if phase is ADMITTED else None,
    )
