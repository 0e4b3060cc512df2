"""Filling the phrases with the evidence about one Workload."""

import re
from collections.abc import Iterable

from kueue_exporter.base.text import shorten, without_uids
from kueue_exporter.kube.quantity import format_quantity
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.codes import HOLDING_QUOTA, Cause, Code
from kueue_exporter.model.findings import Explanation
from kueue_exporter.model.job import Job
from kueue_exporter.model.mentions import job_name, quoted
from kueue_exporter.model.verdicts import Verdict
from kueue_exporter.schedulers.kueue.queues.capacity import find_excess
from kueue_exporter.schedulers.kueue.queues.routes import Queues
from kueue_exporter.schedulers.kueue.words.outcomes import with_its_past
from kueue_exporter.schedulers.kueue.words.phrases import PHRASES, commands, only_a_name
from kueue_exporter.schedulers.kueue.workload.flavor_messages import PREFIX
from kueue_exporter.schedulers.kueue.workload.messages import read_condition

_LONGEST_QUOTATION = 200
_MOST_RESOURCES_NAMED = 3
# Openings that the summary has already said in its own words.
_PREAMBLE = re.compile(
    rf"^(?:{PREFIX}\S+: |Can't admit new workloads: "
    "|The workload is deactivated due to |Admission is gated by: )"
)
# A job's owner did not write these fields, which are the Workload's.
_FIELD_PATH = re.compile(
    r"(?:^\[?|(?<=, ))(?:spec\.podSets|devices\.requests)\[\d+\]\S*: (?:Not found: |Internal error: )?"
)
_NAMED_QUEUE = re.compile(r"ClusterQueue (\S+) (?:doesn't|not found|is )")
_NO_QUEUE = Explanation("Names no LocalQueue.", "Submit the job with the label kueue.x-k8s.io/queue-name.")


def explain(queues: Queues, job: Job, verdict: Verdict, head: Job | None, quoting: bool) -> Explanation:
    if verdict.code is Code.LOCAL_QUEUE_MISSING and not verdict.local_queue and not verdict.cause:
        return _NO_QUEUE
    evidence, outcome = job.diagnosis.evidence, job.diagnosis.outcome
    named = _NAMED_QUEUE.match(evidence.message or "")
    names = {
        "namespace": job.namespace,
        "name": job.name,
        "local_queue": verdict.local_queue,
        "cluster_queue": verdict.cluster_queue or (named[1] if named else ""),
    }
    queue, by_check = queues.cluster.get(verdict.cluster_queue), evidence.source == "admission_check"
    fields = {field: only_a_name(name) for field, name in names.items()} | {
        "said": _quote(evidence.message) if quoting else "",
        "queue_said": _quote(queue.activity.message) if queue and quoting else "",
        "outcome": f": {outcome}" if outcome else "",
        "check": f"admission check {evidence.name}" if by_check else "its admission checks",
        "head": job_name(head.namespace, head.name) if head else "",
        "remove": "Fix, deactivate or delete"
        if head and head.namespace == job.namespace
        else "Ask an administrator to deactivate",
        "stopped_queue": f"ClusterQueue {queue.name}"
        if queue and queue.stopped
        else f"LocalQueue {verdict.local_queue}",
        **_quota_fields(job),
        **(_excess_fields(queues, job) if verdict.cause is Cause.REQUEST_EXCEEDS_CAPACITY else {}),
    }
    summary, advice = PHRASES[verdict.cause or verdict.code]
    if not names["cluster_queue"]:
        summary = summary.replace("ClusterQueue {cluster_queue}", "its ClusterQueue")
        advice = advice.replace("ClusterQueue {cluster_queue}", "its ClusterQueue")
    summary = summary.format_map(fields)
    if head:
        names |= {"namespace": head.namespace, "name": head.name}
    lines = commands(verdict.cause or verdict.code, **names)
    explanation = Explanation(summary[0].upper() + summary[1:], advice.format_map(fields).strip(), lines)
    return with_its_past(job, verdict, explanation)


def _quote(message: str | None) -> str:
    plain = _FIELD_PATH.sub("", _PREAMBLE.sub("", without_uids(message or "")))
    words = " ".join(plain.split()).rstrip(".")
    return f": {quoted(shorten(words, _LONGEST_QUOTATION))}" if words else ""


def _amount(resource: str, amount: int) -> str:
    return f"{format_quantity(resource, amount)} {resource}"


def _amounts(amounts: Iterable[tuple[str, int]]) -> str:
    # Accelerators first: they are what others wait for.
    named = sorted(amounts, key=lambda item: (not is_accelerator(item[0]), "/" not in item[0], item[0]))[
        :_MOST_RESOURCES_NAMED
    ]
    return ", ".join(_amount(*item) for item in named)


def chiefly_held(job: Job) -> str:
    return _amounts([item for item in job.requests if is_accelerator(item[0])] or job.requests) or "its share"


def _quota_fields(job: Job) -> dict[str, str]:
    diagnosis = job.diagnosis
    reading = read_condition(diagnosis.evidence.reason or "", diagnosis.evidence.message or "")
    in_flavor = f" of flavor {reading.flavor}" if reading.flavor else ""
    shortfall = f"{reading.resource}{in_flavor}" if reading.resource else "free quota"
    held = _amounts(job.requests) or "its quota"
    unnamed = "a resource" if diagnosis.code is Code.RESOURCE_UNAVAILABLE else "quota"
    return {
        "resource": diagnosis.resource or unnamed,
        "shortfall": f"{reading.amount} more {shortfall}" if reading.amount else shortfall,
        "maximum": f": at most {reading.amount}{in_flavor}" if reading.amount else "",
        "held": held,
        "holding": f", and it still holds {held}"
        if diagnosis.phase in HOLDING_QUOTA and not diagnosis.released
        else "",
    }


def _excess_fields(queues: Queues, job: Job) -> dict[str, str]:
    excess = find_excess(job.ask.minimums, queues.route(job.namespace, job.local_queue).ceilings or [])
    assert excess is not None
    ceiling = "has no flavor that can give that together with the rest of its request"
    if excess.most is not None:
        ceiling = f"can never give more than {format_quantity(excess.resource, excess.most)}"
    return {"asked": _amount(excess.resource, excess.asked), "ceiling": ceiling}
