"""What a NAME stands for, whether `explain` and `wait` ask a cluster or a running exporter."""

from dataclasses import dataclass
from typing import NamedTuple

from kueue_exporter.core.codes import Code
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.job import POD_GROUP, WORKLOAD, Job
from kueue_exporter.core.queries import Target, find_target
from kueue_exporter.core.rows import Row, UnqueuedRow
from kueue_exporter.core.scheduler import View


class Named(NamedTuple):
    jobs: list[tuple[View, Job]]
    unqueued: list[UnqueuedRow]


@dataclass(frozen=True)
class Sighting:
    """All that `wait` needs to know of a Workload."""

    row: Row
    was_admitted: bool
    deleting: bool
    never_starts: bool


def look_up(exporter: Exporter, target: Target, namespace: str | None) -> Named:
    return Named(
        [(view, job) for view in exporter.views() for job in find_target(view, target, namespace)],
        [row for row in exporter.unqueued(namespace) if target.names(row.kind, row.name)],
    )


def why_none(exporter: Exporter, target: Target, namespace: str | None) -> str:
    """A sentence on why the object has no job. Empty where we cannot tell."""
    reasons = (
        each.why_no_job(target.owner_kind or "", target.name, namespace) for each in exporter.schedulers
    )
    return next(filter(None, reasons), "")


def nothing_for(target: Target, namespace: str | None, why: str = "", unread: bool = False) -> str:
    within = f" in namespace {namespace}" if namespace else ""
    among = " among those that could be read" if unread else ""
    return f"there is no {target.job_kind or WORKLOAD} for {target}{within}{among}" + (why and f". {why}")


def target_to_wait_for(name: str) -> Target:
    target = Target.parse(name)
    # Not KAI's job of that name, which Kueue never admits, but the owner of a Workload.
    return Target("podgroup", target.name) if target.job_kind == POD_GROUP else target


def job_to_wait_for(view: View, target: Target, namespace: str) -> Job | None:
    """An owner with several Workloads is admitted once they all are."""
    jobs = find_target(view, target, namespace)
    return min(jobs, key=lambda job: job.diagnosis.code is Code.ADMITTED, default=None)
