"""A job as one line of a list."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from kueue_exporter.base.times import parse_time
from kueue_exporter.engine.result import Result
from kueue_exporter.kube.quantity import MILLI
from kueue_exporter.model.accelerators import is_accelerator
from kueue_exporter.model.codes import Attention, Trouble
from kueue_exporter.model.job import Job
from kueue_exporter.model.troubles import TIMEOUTS_IN_A_LOOP
from kueue_exporter.present.rows import Row, make_row

FAILED, LOOPING = "failed", "looping"
# Kueue's default for waitForPodsReady.timeout. A job that outlasts it has left its loop.
_TRIAL_SECONDS = 1800


@dataclass(frozen=True)
class Amount:
    resource: str
    # In base units.
    amount: float


@dataclass(frozen=True)
class Line:
    kind: str
    namespace: str
    name: str
    cluster_queue: str | None
    tone: str
    summary: str
    code: str
    cause: str | None
    detail: str | None
    trouble: str | None
    since: str | None
    priority: int | None
    accelerators: list[Amount]


def line_of(result: Result, job: Job) -> Line:
    row = make_row(result, job, with_position=False)
    return Line(
        row.kind,
        row.namespace,
        row.name,
        row.cluster_queue,
        tone_of(row),
        row.summary,
        row.code,
        row.cause,
        row.detail,
        row.trouble,
        row.since,
        row.priority,
        accelerators(job.requests),
    )


def tone_of(row: Row) -> str:
    """Its attention, unless that would paint a failure or a loop in a calm colour."""
    if row.outcome == FAILED:
        return FAILED
    timed_out_often = row.evictions.get("PodsReadyTimeout", 0) >= TIMEOUTS_IN_A_LOOP
    runs = row.pods is not None and row.pods.running >= row.pods.expected
    on_trial = not runs and time.time() - (parse_time(row.since or "") or 0) < _TRIAL_SECONDS
    loops = Trouble.EVICTION_LOOP in row.troubles or row.detail == "preemption_loop"
    loops |= timed_out_often and on_trial
    return LOOPING if loops and row.attention in (Attention.NONE, Attention.WAITING) else row.attention


def accelerators(requests: Iterable[tuple[str, int]]) -> list[Amount]:
    return [Amount(name, amount / MILLI) for name, amount in requests if is_accelerator(name)]
