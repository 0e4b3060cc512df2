"""Filling the phrases with the evidence about one Workload."""

import re

from kueue_exporter.base.codes import Code
from kueue_exporter.base.text import shorten
from kueue_exporter.kube.quantity import format_quantity
from kueue_exporter.schedulers.kueue.capacity import find_excess
from kueue_exporter.schedulers.kueue.causes import Cause
from kueue_exporter.schedulers.kueue.flavors import PREFIX
from kueue_exporter.schedulers.kueue.groups import GroupKey
from kueue_exporter.schedulers.kueue.phrases import PHRASES
from kueue_exporter.schedulers.kueue.record import Record
from kueue_exporter.schedulers.kueue.state import State
from kueue_exporter.schedulers.kueue.verdict import HOLDING_QUOTA
from kueue_exporter.schedulers.kueue.view import Head
from kueue_exporter.schedulers.kueue.wordings import read_condition

_LONGEST_QUOTATION = 200
_MOST_RESOURCES_NAMED = 3
# Openings that the summary has already said in its own words.
_PREAMBLE = re.compile(
    rf"^(?:{PREFIX}\S+: |Can't admit new workloads: "
    "|The workload is deactivated due to |Admission is gated by: )"
)
_NAMED_QUEUE = re.compile(r"ClusterQueue (\S+) (?:doesn't|not found|is )")
# Advice holds commands that people paste into a shell, so a name there must be only a name.
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9._-]")
_NO_QUEUE = (
    "Names no LocalQueue.",
    "Submit the job with the label kueue.x-k8s.io/queue-name.",
)


def summary_and_advice(state: State, record: Record, key: GroupKey, head: Head | None) -> tuple[str, str]:
    if key.code is Code.LOCAL_QUEUE_MISSING and not key.local_queue and not key.cause:
        return _NO_QUEUE
    evidence = record.verdict.evidence
    named = _NAMED_QUEUE.match(evidence.message or "")
    cluster_queue = key.cluster_queue or (named[1] if named else "")
    fields = {
        "namespace": _name(record.namespace),
        "name": _name(record.name),
        "local_queue": _name(key.local_queue),
        "cluster_queue": _name(cluster_queue),
        "said": _quote(evidence.message),
        "outcome": f": {record.verdict.outcome}" if record.verdict.outcome else "",
        "check": f"admission check {evidence.name}"
        if evidence.source == "admission_check"
        else "its admission checks",
        "head": f"{head.record.namespace}/{head.record.name}" if head else "",
        **_quota_fields(record),
        **_queue_fields(state, record, key),
    }
    summary, advice = PHRASES[key.cause or key.code]
    if not cluster_queue:
        summary = summary.replace("ClusterQueue {cluster_queue}", "its ClusterQueue")
        advice = advice.replace("ClusterQueue {cluster_queue}", "its ClusterQueue")
    summary = summary.format_map(fields)
    return summary[0].upper() + summary[1:], advice.format_map(fields).strip()


def _name(name: str) -> str:
    return _NOT_IN_A_NAME.sub("?", name)


def _quote(message: str | None) -> str:
    words = " ".join(_PREAMBLE.sub("", message or "").split()).rstrip(".")
    return f": {shorten(words, _LONGEST_QUOTATION)}" if words else ""


def _amount(resource: str, amount: int) -> str:
    return f"{format_quantity(resource, amount)} {resource}"


def _quota_fields(record: Record) -> dict[str, str]:
    verdict = record.verdict
    reading = read_condition(verdict.evidence.reason or "", verdict.evidence.message or "")
    in_flavor = f" of flavor {reading.flavor}" if reading.flavor else ""
    shortfall = f"{reading.resource}{in_flavor}" if reading.resource else "free quota"
    # Accelerators first: they are what others wait for.
    amounts = sorted(record.amounts, key=lambda item: ("/" not in item[0], item[0]))[:_MOST_RESOURCES_NAMED]
    held = ", ".join(_amount(*item) for item in amounts) or "its quota"
    unnamed = "a resource" if verdict.code is Code.RESOURCE_UNAVAILABLE else "quota"
    return {
        "resource": verdict.resource or unnamed,
        "shortfall": f"{reading.amount} more {shortfall}" if reading.amount else shortfall,
        "maximum": f": at most {reading.amount}{in_flavor}" if reading.amount else "",
        "held": held,
        "holding": f", and it still holds {held}" if verdict.phase in HOLDING_QUOTA else "",
    }


def _queue_fields(state: State, record: Record, key: GroupKey) -> dict[str, str]:
    queue = state.cluster_queues.get(key.cluster_queue)
    fields = {
        "queue_said": _quote(queue.activity.message) if queue else "",
        "stopped_queue": f"ClusterQueue {queue.name}"
        if queue and queue.stopped
        else f"LocalQueue {key.local_queue}",
    }
    if key.cause is Cause.REQUEST_EXCEEDS_CAPACITY and (
        excess := find_excess(record.minimums, state.ledger.route_of(record).ceilings or [])
    ):
        fields["asked"] = _amount(excess.resource, excess.asked)
        fields["ceiling"] = "has no flavor that can give that together with the rest of its request"
        if excess.most is not None:
            fields["ceiling"] = f"can never give more than {format_quantity(excess.resource, excess.most)}"
    return fields
