"""Rows and incidents for a person. Text from the cluster is only ever passed on as plain text."""

import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from kueue_exporter.base.text import counted, printable, without_uids
from kueue_exporter.base.times import format_age, parse_time
from kueue_exporter.kube.quantity import MILLI, format_quantity
from kueue_exporter.model.checks import CheckedJob
from kueue_exporter.model.job import WORKLOAD
from kueue_exporter.model.starts import Start
from kueue_exporter.present.incidents import WorstIncidents
from kueue_exporter.present.rows import Holder, Observed, Row, UnqueuedRow

_STYLES = {
    "action_needed": "bold red",
    "unknown": "yellow",
    "waiting": "blue",
    "paused": "magenta",
    "none": "green",
    "fits_now": "green",
    "waits": "blue",
    "no_node_fits": "yellow",
    "never": "bold red",
}
_GAP = "  "
FEWEST_INCIDENTS = 5
# With less room than this beside the other columns, a summary goes on a line of its own.
_NARROWEST_SUMMARY = 60


def new_console() -> Console:
    # Off a terminal, lines are never wrapped, so that grep finds them whole.
    on_terminal = sys.stdout.isatty()
    return Console(
        force_terminal=on_terminal,
        width=None if on_terminal else 2**20,
        markup=False,
        emoji=False,
        highlight=False,
    )


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def _age(moment: str | float | None, now: float) -> str:
    seconds = parse_time(moment) if isinstance(moment, str) else moment
    return format_age(now - seconds) if seconds else "-"


def _when(moment: str | None, now: float) -> str | None:
    if moment is None:
        return None
    ahead = (parse_time(moment) or 0) - now
    return f"{moment} (in {format_age(ahead)})" if ahead > 0 else f"{moment} ({format_age(-ahead)} ago)"


def print_table(rows: Iterable[Row], namespace: str | None, now: float, title: str = "NAME") -> bool:
    """False if there are none. Laid out by hand: rich's Table takes a millisecond a row."""
    first = 1 if namespace else 0
    header = ("NAMESPACE", title, "ATTENTION", "CODE", "CAUSE", "TROUBLE", "AGE", "SUMMARY")[first:]
    fields = (
        (r.namespace, r.name, r.attention, r.code, r.cause, r.trouble, _age(r.since, now), r.summary)
        for r in rows
    )
    table = [tuple(printable(field or "-") for field in each[first:]) for each in fields]
    if not table:
        return False
    widths = [max(len(cells[column]) for cells in (header, *table)) for column in range(len(header) - 1)]

    def columns(cells: tuple[str, ...]) -> str:
        return _GAP.join(map(str.ljust, cells, widths)) + _GAP

    console, heading = new_console(), columns(header)
    if not console.is_terminal:
        sys.stdout.writelines(f"{columns(cells)}{cells[-1]}\n" for cells in (header, *table))
        return True
    beside = console.width - len(heading) >= _NARROWEST_SUMMARY
    indent = len(heading) if beside else 4
    attention_at = sum(widths[: 2 - first]) + len(_GAP) * (2 - first)
    console.print(Text(heading + header[-1] if beside else heading.rstrip(), "bold"), soft_wrap=True)
    for cells in table:
        line, attention = columns(cells), cells[2 - first]
        text = Text(line if beside else f"{line.rstrip()}\n{' ' * indent}")
        text.stylize(_STYLES[attention], attention_at, attention_at + len(attention))
        wrapped = Text(cells[-1], "" if beside else "dim").wrap(console, max(console.width - indent, 20))
        console.print(text + Text("\n" + " " * indent).join(wrapped), soft_wrap=True)
    return True


def print_details(rows: Sequence[Row], now: float) -> None:
    console = new_console()
    for index, row in enumerate(rows):
        title = _text(f"{row.namespace}/{row.name}  ", "bold")
        console.print(Text("\n" if index else "") + title + Text(row.attention, _STYLES[row.attention]))
        fields = {
            "Summary": row.summary,
            "Advice": row.advice,
            "Head": row.head and f"{row.head.namespace}/{row.head.name}: {row.head.summary}",
            "Start": row.start and _start(row.start),
            "Basis": row.start and row.start.basis,
            "Preempted by": row.preempted_by and f"{row.preempted_by.namespace}/{row.preempted_by.name}",
            "Failure": row.failure and f"{row.failure.reason} (blame: {row.failure.blame})",
            "Trouble": ", ".join(row.troubles) or None,
            "Code": row.code,
            "Cause": row.cause,
            "Detail": row.detail,
            "Pods": row.pods and f"{row.pods.running} of {row.pods.expected} running",
            "GPU use": row.usage,
            "Phase": row.phase,
            "Since": _when(row.since, now),
            "Deadline": _when(row.deadline, now),
            "Owner": row.owner and f"{row.owner.kind}/{row.owner.name}",
            "LocalQueue": row.local_queue,
            "ClusterQueue" if row.kind == WORKLOAD else "Queue": row.cluster_queue,
            "Queue position": row.position,
            "Priority": row.priority,
            "Requeued": row.requeue_count,
        }
        for role, fact in row.evidence.items():
            reason = f" ({fact.reason})" if fact.reason else ""
            stale = " [written before the spec last changed]" if fact.stale else ""
            message = f": {without_uids(fact.message)}" if fact.message else ""
            fields[role.capitalize()] = f"{fact.name}{reason}{message}{stale}"
        pairs = [(label, str(value)) for label, value in fields.items() if value is not None]
        pairs += [
            ("" if index else "Holders", _holder(each, now)) for index, each in enumerate(row.holders or ())
        ]
        if rest := (row.holders_total or 0) - len(row.holders or ()):
            pairs.append(("", f"and {rest:,} more"))
        for pod in row.pods.not_running if row.pods else ():
            where = f" on {pod.node}" if pod.node else ""
            pairs.append(("Pod", f"{pod.name}{where}: {pod.reason}"))
        pairs += [
            ("" if index else "Timeline", f"{step.at}  {step.summary}")
            for index, step in enumerate(row.timeline or ())
        ]
        pairs += _observations(row.observations, now)
        pairs += [("Run", command) for command in row.commands]
        _print_pairs(console, [(Text(label, "dim"), _text(value)) for label, value in pairs])


def print_checks(jobs: Sequence[CheckedJob]) -> None:
    console = new_console()
    for index, job in enumerate(jobs):
        title = _text(f"{job.kind} {job.namespace}/{job.name}  ", "bold")
        console.print(Text("\n" if index else "") + title + Text(job.outcome, _STYLES[job.outcome]))
        fields = {"Summary": job.summary, "Advice": job.advice, "Basis": job.start and job.start.basis}
        _print_pairs(
            console, [(Text(label, "dim"), _text(value)) for label, value in fields.items() if value]
        )


def _observations(observations: Sequence[Observed], now: float) -> list[tuple[str, str]]:
    lines = []
    for each in observations:
        others = f" and {each.objects - 1:,} more" if each.objects > 1 else ""
        facts = [each.reason, f"for {_age(each.since, now)}" if each.since else ""]
        facts += [counted(each.count, "time")] if each.count > each.objects else []
        said = f": {each.message}" if each.message else ""
        lines.append(f"{each.object}{others} ({', '.join(filter(None, facts))}){said}")
    return [("" if index else "Observed", line) for index, line in enumerate(lines)]


def _holder(holder: Holder, now: float) -> str:
    amount = format_quantity(holder.resource, round(holder.amount * MILLI))
    queue = f"borrowed by {holder.cluster_queue}" if holder.borrowed else f"in {holder.cluster_queue}"
    age = _age(holder.since, now)
    use = f" ({holder.usage})" if holder.usage else ""
    return f"{amount} {holder.resource}  {holder.namespace}/{holder.name}, {queue}, for {age}{use}"


def print_unqueued(rows: Sequence[UnqueuedRow], now: float) -> None:
    if rows:
        console = new_console()
        console.print(Text("\nJobs without a Workload", "bold"))
        lines = [
            (row, f"{row.kind} {row.namespace}/{row.name} (for {_age(row.since, now)}): {row.summary}")
            for row in rows
        ]
        _print_pairs(
            console, [(Text(row.detail, _STYLES[row.attention]), _text(line)) for row, line in lines]
        )


def print_unqueued_details(rows: Sequence[UnqueuedRow], now: float) -> None:
    console = new_console()
    for row in rows:
        title = _text(f"{row.kind} {row.namespace}/{row.name}  ", "bold")
        console.print(title + Text(row.attention, _STYLES[row.attention]))
        pairs = [("Summary", row.summary), ("Advice", row.advice), ("Detail", row.detail)]
        pairs += [("Since", _when(row.since, now) or "-"), *_observations(row.observations, now)]
        pairs += [("Run", command) for command in row.commands]
        _print_pairs(console, [(Text(label, "dim"), _text(value)) for label, value in pairs])


def print_incidents(incidents: WorstIncidents, now: float) -> None:
    """Those that harm only their own job are in the table already, so only the worst few are spelled out."""
    if not incidents.total:
        return
    console, shown = new_console(), incidents.worst[: max(incidents.total - incidents.own, FEWEST_INCIDENTS)]
    console.print(Text("Incidents, worst first", "bold"))
    pairs = []
    for incident in shown:
        facts = [
            f"for {_age(incident.since, now)}" if incident.since else "",
            f"holds up {counted(incident.affected, 'job')}" if incident.affected else "",
            f"idle accelerators: {incident.idle_accelerators:g}" if incident.idle_accelerators else "",
            f"for the {incident.audience} to fix" if incident.attention != "paused" else "",
        ]
        heading = f"{incident.subject} ({', '.join(filter(None, facts)) or 'on purpose'}): {incident.summary}"
        pairs += [(Text(incident.trouble, _STYLES[incident.attention]), _text(heading))]
        pairs += [(Text(), _text(incident.advice, "dim"))]
        pairs += [(Text(), _text(f"$ {command}", "cyan")) for command in incident.commands]
    _print_pairs(console, pairs)
    if rest := incidents.total - len(shown):
        console.print(Text(f"{_GAP}And {rest:,} more that harm only their own job."))
    console.print()


def _print_pairs(console: Console, pairs: Sequence[tuple[Text, Text]]) -> None:
    if console.is_terminal:
        grid = Table.grid(padding=(0, 0, 0, 2), pad_edge=True, collapse_padding=False)
        grid.add_column(no_wrap=True)
        grid.add_column(overflow="fold")
        for pair in pairs:
            grid.add_row(*pair)
        console.print(grid, end="")
    else:
        width = max((len(label) for label, _ in pairs), default=0)
        sys.stdout.writelines(f"{_GAP}{label.plain:{width}}{_GAP}{value.plain}\n" for label, value in pairs)


def _start(start: Start) -> str:
    span = f"{start.earliest} to {start.latest}"
    return f"{start.estimate} ({span})" if start.estimate else span
