"""The limit or quota that stops a PodGroup, which may be that of a Queue above its own."""

from typing import NamedTuple

from kueue_exporter.model.job import Job
from kueue_exporter.schedulers.kai.queues import QueueTree
from kueue_exporter.schedulers.kai.quota import counted_as


class Ceiling(NamedTuple):
    queue: str
    resource: str
    # The quota binds only jobs that cannot be preempted. The limit binds all.
    is_quota: bool

    def counts(self, job: Job) -> bool:
        """Of a job that runs in or below the Queue."""
        return not (self.is_quota and job.admission and job.admission.preemptible)


def ceiling_of(job: Job, tree: QueueTree) -> Ceiling | None:
    """None where KAI names none that is the job's own Queue or above it."""
    own = job.diagnosis
    if not (own.resource and own.limiting_queue):
        return None
    if own.limiting_queue not in tree.with_ancestors(job.cluster_queue):
        return None
    return Ceiling(own.limiting_queue, own.resource, own.over_quota)


def also_too_low(job: Job, ceiling: Ceiling, tree: QueueTree) -> list[str]:
    """The Queues further up that have no room for it either. KAI names only the first."""
    resource = counted_as(ceiling.resource)
    asked = sum(amount for name, amount in job.requests if counted_as(name) == resource)
    found = []
    for queue in filter(None, map(tree.queues.get, tree.with_ancestors(ceiling.queue)[1:])):
        for quota in (each for each in queue.quotas if each.resource == resource):
            most = quota.nominal if ceiling.is_quota else quota.limit
            used = queue.not_preemptible.get(resource, 0) if ceiling.is_quota else quota.used
            if most is not None and used + asked > most:
                found.append(queue.name)
    return found
