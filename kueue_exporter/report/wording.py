"""Figures as people read them, the same in a terminal and on a page."""

from kueue_exporter.base.times import format_age
from kueue_exporter.report.model import Grouping, Usage, WaitingQueue, Waste

HEADINGS = {"team": "Team", "namespace": "Namespace", "cluster_queue": "Queue"}
NO_JOBS = "No job that ended in the period was proved to have left its GPUs unused."
MOST_QUEUES = 10


def hours(value: float | None) -> str:
    if value is None:
        return "unknown"
    if 0 < value < 0.05:
        return "<0.1"
    return f"{value:,.1f}" if 0 < value < 10 else f"{value:,.0f}"


def wait(seconds: float | None) -> str:
    return "-" if seconds is None else format_age(seconds)


def change(value: float | None, previous: float | None) -> str:
    if value is None or previous is None or not (value or previous):
        return ""
    if not previous:
        return "new"
    percent = round(100 * (value / previous - 1))
    return f"{percent:+,}%" if percent else "0%"


def share(part: float) -> str:
    """Rounded down, so that 100% means all of it."""
    return f"{int(round(part * 1000, 6)) / 10:g}%"


def name(text: str, by: Grouping) -> str:
    return text or f"(no {HEADINGS[by].lower()})"


def largest(waste: Waste, by: Grouping) -> str:
    return (
        f"ClusterQueue {waste.largest}" if waste.account == "unused_quota" else name(waste.largest or "", by)
    )


def advice(queue: WaitingQueue) -> str:
    all_of_it = hours(queue.advice_hours) == hours(queue.hours)
    return queue.advice if all_of_it else f"For {hours(queue.advice_hours)} of them: {queue.advice}"


def title(usage: Usage) -> str:
    return f"{usage.resource} in cluster {usage.cluster}" if usage.cluster else usage.resource


def coverage(usage: Usage) -> str:
    text = f"{share(usage.coverage)} of the period has data."
    if usage.total.previous:
        return f"{text} Changes are from the period before."
    return f"{text} The period before has {share(usage.previous_coverage)}, so they are not compared."
