"""Sentences on idle GPUs, for the job that holds them and for the one that waits."""

from collections.abc import Sequence

from kueue_exporter.base.text import counted, shell_command
from kueue_exporter.base.times import format_age
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.findings import Explanation
from kueue_exporter.model.job import Job
from kueue_exporter.model.job_use import MAY_IDLE_LABEL, JobUse, Waiters
from kueue_exporter.model.mentions import job_name

_NAMED = 3


def explain_idle(job: Job, use: JobUse, waiters: Waiters | None, now: float, naming: bool) -> Explanation:
    """Without `naming` it names no other job, since an alert takes it to this job's team."""
    idle, held = use.total_idle // MILLI, use.held // MILLI
    which = f"{idle:,} of its {held:,} GPUs"
    advice = "Ask for only the GPUs that it uses, or make the program use them all."
    if use.is_all_idle:
        which = "its GPU" if held == 1 else f"all {held:,} of its GPUs"
        advice = "Stop it if it is no longer needed. If it should be working, look in its log for a hang."
    age = format_age(now - (use.idle_since or now))
    summary = f"Runs, but {which} {'has' if idle == 1 else 'have'} been idle for at least {age}."
    if waiters:
        names = f": {_some(waiters.first, waiters.total)}" if naming else ""
        verb = "waits" if waiters.total == 1 else "wait"
        summary += f" {counted(waiters.total, 'job')} {verb} for what it holds{names}."
    advice += f" If it is a server that waits for requests, label its Pods {MAY_IDLE_LABEL}=true."
    command = shell_command(
        "kubectl -n {namespace} describe {owner}",
        namespace=job.namespace,
        owner=job.owner_name and f"{job.owner_kind.lower()}/{job.owner_name}",
    )
    return Explanation(summary, advice, command)


def would_start(holders: Sequence[Job], more_to_pass: bool) -> str:
    """`more_to_pass` where quota is not the last thing that it needs."""
    effect = "give it its quota" if more_to_pass else "let it start"
    return f"Idle GPUs alone would {effect}. They are held by {_some(holders, len(holders))}."


def _some(jobs: Sequence[Job], total: int) -> str:
    names = ", ".join(job_name(job.namespace, job.name) for job in jobs[:_NAMED])
    return f"{names} and {total - _NAMED:,} more" if total > _NAMED else names
