"""From a Workload to a Job."""

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.text import MAX_NAME_LENGTH
from kueue_exporter.base.times import parse_time
from kueue_exporter.core.codes import ADMITTED, FINISHED, PENDING, Code
from kueue_exporter.core.job import WORKLOAD, Job
from kueue_exporter.core.settings import PodsReadyTimeouts
from kueue_exporter.kube.meta import main_owner
from kueue_exporter.schedulers.kueue.api import Workload
from kueue_exporter.schedulers.kueue.workload import admission, history, resources
from kueue_exporter.schedulers.kueue.workload.classify import classify
from kueue_exporter.schedulers.kueue.workload.conditions import Conditions
from kueue_exporter.schedulers.kueue.workload.wants import wants_of

_UNPLACED = Code.TOPOLOGY_PLACEMENT_FAILED


def read_workload(timeouts: PodsReadyTimeouts, workload: Workload) -> Job:
    metadata, conditions = workload.metadata, Conditions(workload)
    diagnosis = classify(workload, conditions, timeouts)
    owners, owner = metadata.owner_references, main_owner(metadata.owner_references)
    job = Job(
        kind=WORKLOAD,
        namespace=shared(metadata.namespace),
        name=metadata.name,
        uid=metadata.uid,
        diagnosis=diagnosis,
        created=parse_time(metadata.creation_timestamp),
        local_queue=shared(workload.spec.queue_name[:MAX_NAME_LENGTH]),
        owner_kind=shared(owner.kind[:MAX_NAME_LENGTH]),
        owner_name=owner.name[:MAX_NAME_LENGTH],
    )
    job.priority, job.queued_since = workload.spec.priority, job.created or 0
    if len(owners) > 1:
        job.owners = tuple((each.kind, each.name) for each in owners)
    if cluster_queue := workload.status.admission.cluster_queue:
        job.cluster_queue = shared(cluster_queue[:MAX_NAME_LENGTH])
    if workload.spec.maximum_execution_time_seconds is not None:
        job.time_limit = admission.time_limit(workload, workload.spec.maximum_execution_time_seconds)
    if "Evicted" in conditions.all or "Preempted" in conditions.all:
        job.queued_since = history.sent_to_the_back(conditions) or job.queued_since
        job.preemptor = admission.preemptor(conditions)
        job.last_preempted = history.last_preempted(diagnosis, conditions)
    if diagnosis.phase is PENDING:
        _read_what_it_asks_for(job, workload)
    else:
        _read_what_it_holds(job, workload, conditions)
    return job


def _read_what_it_asks_for(job: Job, workload: Workload) -> None:
    diagnosis = job.diagnosis
    wants = wants_of(workload, outdated=diagnosis.blocker is not None and diagnosis.blocker.stale)
    job.requests, job.ask, job.shape = wants.requests, wants.ask, wants.shape
    if wants.has_shrunk and diagnosis.evidence is diagnosis.blocker:
        diagnosis.stale = True
    if diagnosis.code is _UNPLACED:
        job.constraints = wants.constraints


def _read_what_it_holds(job: Job, workload: Workload, conditions: Conditions) -> None:
    phase = job.diagnosis.phase
    job.reservation = admission.reservation(workload, conditions)
    if phase is not FINISHED and not job.diagnosis.released:
        job.requests = resources.held(workload) or resources.requested(workload)[0]
    if phase is ADMITTED:
        job.requeued, job.admission = history.requeued(conditions), admission.of_pods(workload, conditions)
