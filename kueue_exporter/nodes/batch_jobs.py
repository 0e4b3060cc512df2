"""All that is kept of a batch Job, and only of one that should have a Workload now."""

import msgspec

from kueue_exporter.base.sharing import shared
from kueue_exporter.base.times import parse_time
from kueue_exporter.model.job_kinds import PARENT_KINDS
from kueue_exporter.nodes import api

_ENDED = frozenset({"Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"})


class JobSettings(msgspec.Struct, frozen=True, gc=False):
    """What many Jobs have in common."""

    queue: str
    suspended: bool
    workload_priority_class: str
    priority_class: str
    prebuilt_workload: str
    # MultiKueue runs it in another cluster.
    remote: bool
    # The queue's label is on the pod template, where it does nothing for the Job.
    template_queue: str
    # Kind and name of the owner that is queued in its place.
    parent: str
    ended: bool


class BatchJob(msgspec.Struct, frozen=True, gc=False):
    namespace: str
    name: str
    created: int
    settings: JobSettings
    # Kind and name of its controller, such as a CronJob.
    owner: tuple[str, str] | None = None
    # How many of its Pods are pending or running.
    active: int = 0

    @property
    def needs_workload(self) -> bool:
        return bool(self.settings.queue) and not (self.settings.parent or self.settings.ended)


def read_job(job: api.Job) -> BatchJob:
    metadata, spec, owner = job.metadata, job.spec, job.metadata.controller
    settings = JobSettings(
        metadata.labels.queue,
        spec.suspend,
        metadata.labels.priority_class,
        spec.template.spec.priority_class_name,
        metadata.annotations.prebuilt or metadata.labels.prebuilt,
        spec.managed_by.endswith("/multikueue"),
        spec.template.metadata.labels.queue,
        f"{owner.kind}/{owner.name}" if owner and owner.kind in PARENT_KINDS else "",
        bool(metadata.deletion_timestamp)
        or any(each.type in _ENDED and each.status == "True" for each in job.status.conditions),
    )
    created = parse_time(metadata.creation_timestamp) or 0
    owned_by = (shared(owner.kind), shared(owner.name)) if owner else None
    return BatchJob(
        shared(metadata.namespace), metadata.name, created, shared(settings), owned_by, job.status.active
    )


def read_queued_job(job: api.Job) -> BatchJob | None:
    record = read_job(job)
    return record if record.needs_workload else None
