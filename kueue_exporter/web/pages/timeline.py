"""A job's timeline as the stretches of a bar."""

import time
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum, auto
from itertools import groupby, pairwise
from operator import itemgetter

from kueue_exporter.base.times import parse_time
from kueue_exporter.model.codes import Detail, Phase
from kueue_exporter.model.timeline import StepName
from kueue_exporter.present.rows import Row, TimelineStep

# Of the whole, so that a minute can be seen beside a week.
_NARROWEST = 0.015


class Stretch(StrEnum):
    QUEUED = auto()
    # Nothing says whether its Pods ran.
    ADMITTED = auto()
    # It held quota, and did not run.
    STALLED = auto()
    RUNNING = auto()
    IDLE = auto()
    UNLISTED = auto()


def picture_of(row: Row) -> dict[str, object] | None:
    """Places and widths are in percent."""
    if not row.timeline:
        return None
    turns = [(parse_time(step.at) or 0, stretch, step) for step, stretch in _stretches(row, row.timeline)]
    moments: list[tuple[float, Stretch, TimelineStep | None]] = list(turns)
    last, over = turns[-1], row.timeline[-1].step == StepName.ENDED
    use = row.usage
    if last[1] is Stretch.RUNNING and use and use.idle_since and use.idle >= use.accelerators:
        moments.append((max(parse_time(use.idle_since) or 0, last[0]), Stretch.IDLE, None))
    times = [*(at for at, _, _ in moments), last[0] if over else time.time()]
    lengths = [max(end - start, 0) for start, end in pairwise(times)]
    widths = [length and max(length, _NARROWEST * sum(lengths)) for length in lengths]
    spans, marks, totals, x = [], [], Counter[Stretch](), 0.0
    for (_, stretch, step), length, width in zip(moments, lengths, widths, strict=True):
        if step and step.step in (StepName.EVICTED, StepName.ENDED):
            marks.append({"x": x, "what": _mark(step)})
        if length:
            spans.append((stretch, x, share := 100 * width / sum(widths)))
            totals[stretch] += round(length)
            x += share
    runs = (list(run) for _, run in groupby(spans, key=itemgetter(0)))
    return {
        "spans": [{"what": run[0][0], "x": run[0][1], "width": sum(each[2] for each in run)} for run in runs],
        "marks": marks,
        "totals": list(totals.items()),
        "dots": [_mark(step) or stretch for _, stretch, step in turns],
        "idle_since": use.idle_since if use and len(moments) > len(turns) else None,
        "over": over,
    }


def _stretches(row: Row, steps: tuple[TimelineStep, ...]) -> Iterator[tuple[TimelineStep, Stretch]]:
    """What follows each step."""
    holds = False
    turns = (StepName.ADMITTED, StepName.EVICTED, StepName.OMITTED)
    last_turn = next((step for step in reversed(steps) if step.step in turns), None)
    for step in steps:
        if step.step == StepName.RUNNING:
            holds = True
            yield step, Stretch.RUNNING
        elif step.step == StepName.ADMITTED:
            holds = True
            yield step, Stretch.ADMITTED
        else:
            if step.step in turns:
                holds = step is last_turn and row.phase == Phase.ADMITTED
            stalled = holds or step.reason == Detail.PODS_TERMINATING
            waits = Stretch.STALLED if stalled else Stretch.QUEUED
            yield step, Stretch.UNLISTED if step.step == StepName.OMITTED else waits


def _mark(step: TimelineStep) -> str | None:
    if step.step == StepName.ENDED:
        return step.reason if step.reason in ("failed", "succeeded") else "ended"
    return "evicted" if step.step == StepName.EVICTED else None
