"""A plan for a person: in a terminal, or as a comment on a pull request. Either stays short."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.padding import Padding
from rich.text import Text

from kueue_exporter.base.text import counted, printable, shorten
from kueue_exporter.cli.terminal import new_console
from kueue_exporter.model.codes import Trouble
from kueue_exporter.model.job import JSON_KEYS
from kueue_exporter.present.incidents import IncidentRow
from kueue_exporter.what_if.plan.model import Action, AffectedJob, ChangedQuota, Effect, Plan

_SIGNS = {Action.CREATE: "+", Action.UPDATE: "~", Action.REPLACE: "-/+", Action.DELETE: "-"}
_STYLES = {"+": "green", "~": "yellow", "-/+": "yellow", "-": "red", "!": "bold red", "?": "yellow"}
_WOULD = {
    Effect.EVICTED: "be evicted",
    Effect.LOSES_QUEUE: "lose their queue",
    Effect.NEVER_FITS: "never fit",
    Effect.STOPPED: "be stopped",
    Effect.STARTS: "start",
    Effect.CAN_FIT: "be able to fit",
}
_MOST_IN_A_TERMINAL, _MOST_IN_A_COMMENT = 40, 10
_MOST_NAMESPACES = 5
_LONGEST_LINE, _LONGEST_CELL = 400, 80


class _Item(NamedTuple):
    sign: str
    title: str
    lines: Sequence[str] = ()


class _Section(NamedTuple):
    title: str
    items: Sequence[_Item] = ()
    # The first row is the header.
    table: Sequence[Sequence[str]] = ()
    left_out: int = 0


def print_plan(plan: Plan) -> None:
    out = new_console()
    for section in _sections(plan, _MOST_IN_A_TERMINAL):
        out.print(Text(printable(section.title), "bold"))
        for sign, title, lines in section.items:
            out.print(Text.assemble("  ", (f"{sign} " * bool(sign), _STYLES.get(sign, "")), printable(title)))
            for line in lines:
                out.print(Padding(Text(printable(line)), (0, 0, 0, 6), expand=False))
        table = [list(map(printable, row)) for row in section.table]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for row in table:
            out.print(Text("  " + "  ".join(map(str.ljust, row, widths)).rstrip()), soft_wrap=True)
        out.print(f"  {_more(section)}\n" if section.left_out else "")
    out.print(Text(_totals(plan), "bold"))
    out.print(Text(_verdict(plan), "bold red" if plan.harm else "green"))


def as_markdown(plan: Plan) -> str:
    lines = [f"### {_verdict(plan)}", "", _totals(plan)]
    for section in _sections(plan, _MOST_IN_A_COMMENT):
        lines += ["", f"**{section.title}**", ""]
        # Nothing in a fenced block is markup, a link or a mention. No line of it starts with a backtick.
        lines.append("```diff")
        for sign, title, more in section.items:
            lines.append(f"{sign or ' '} {_short(title)}")
            lines += (f"      {_short(line)}" for line in more)
        table = [[_short(cell, _LONGEST_CELL) for cell in row] for row in section.table]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines += ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
        lines += [f"  {_more(section)}"] * bool(section.left_out)
        lines.append("```")
    return "\n".join(lines)


def _short(text: str, limit: int = _LONGEST_LINE) -> str:
    return re.sub("`+", "'", shorten(printable(text), limit))


def _more(section: _Section) -> str:
    return f"... and {section.left_out:,} more; -o json has all."


def _sections(plan: Plan, limit: int) -> Iterator[_Section]:
    def section(title: str, items: Sequence[_Item]) -> Iterator[_Section]:
        if items:
            yield _Section(title, items[:limit], left_out=max(len(items) - limit, 0))

    changes = [
        _Item(
            _SIGNS[each.action],
            f"{each.subject}" + f" ({each.reason})" * bool(each.reason),
            [
                f"{field.name}: {field.before or '(none)'} -> {field.after or '(none)'}"
                for field in each.fields
            ],
        )
        # What goes must not be among those left out.
        for each in sorted(plan.changes, key=lambda each: each.action is not Action.DELETE)
    ]
    yield from section("Changes", changes)
    quotas = [(f"{q.kind} {q.name}", *_cells(each)) for q in plan.queues for each in q.quotas]
    if quotas:
        header = "QUEUE", "FLAVOR", "RESOURCE", "QUOTA", "CEILING", "IN USE", "NODES OFFER"
        rows = 2 * limit
        yield _Section("Quota", table=[header, *quotas[:rows]], left_out=max(len(quotas) - rows, 0))
    yield from section("Would cause", _incidents("!", plan.incidents))
    yield from section("Would resolve", _incidents("+", plan.resolved, with_advice=False))
    by_effect: defaultdict[Effect, list[AffectedJob]] = defaultdict(list)
    for job in plan.jobs:
        by_effect[job.effect].append(job)
    for effect, jobs in by_effect.items():
        items = list(map(_job, jobs[: limit // 2]))
        left_out = len(jobs) - len(items)
        title = f"Jobs that would {_WOULD[effect]}: {len(jobs):,}"
        yield _Section(title, [*[_Item("", _whose(jobs))] * bool(left_out), *items], left_out=left_out)
    warnings = [_Item("?", str(each.subject), (each.summary, each.advice)) for each in plan.warnings]
    yield from section("Warnings", warnings)
    yield from section("Not checked", [_Item("", sentence) for sentence in plan.unchecked])


def _cells(quota: ChangedQuota) -> tuple[str, ...]:
    def moves(before: str | None, after: str | None) -> str:
        return (before or "-") if before == after else f"{before or 'none'} -> {after or 'none'}"

    before, after = quota.before, quota.after
    return (
        quota.flavor or "-",
        quota.resource,
        moves(before.quota if before else None, after.quota if after else None),
        moves(before.ceiling if before else None, after.ceiling if after else None),
        quota.in_use or "-",
        quota.offered or "-",
    )


def _incidents(sign: str, incidents: list[IncidentRow], with_advice: bool = True) -> list[_Item]:
    """A fault that harms only its own job is told with the jobs."""
    return [
        _Item(
            sign,
            f"{each.subject}: {each.trouble}"
            + f", {counted(each.affected, 'job')} held up" * bool(each.affected),
            (each.summary, each.advice) if with_advice else (each.summary,),
        )
        for each in incidents
        if each.subject.kind not in JSON_KEYS or each.trouble == Trouble.BLOCKED
    ]


def _job(job: AffectedJob) -> _Item:
    sign = "+" if job.effect in (Effect.STARTS, Effect.CAN_FIT) else "-"
    owner = f" ({job.owner.kind} {job.owner.name})" if job.owner else ""
    already = " It could not start before either." * (sign == "-" and not job.harmed)
    return _Item(sign, f"{job.namespace}/{job.name}{owner}", (job.summary + already,))


def _whose(jobs: list[AffectedJob]) -> str:
    counts = Counter(job.namespace for job in jobs)
    most = ", ".join(f"{name} ({count:,})" for name, count in counts.most_common(_MOST_NAMESPACES))
    rest = len(counts) - _MOST_NAMESPACES
    return f"In {most}" + (f" and {counted(rest, 'other namespace')}." if rest > 0 else ".")


def _totals(plan: Plan) -> str:
    actions = Counter(each.action for each in plan.changes)
    create, delete = (actions[each] + actions[Action.REPLACE] for each in (Action.CREATE, Action.DELETE))
    return (
        f"Plan: {create:,} to create, {actions[Action.UPDATE]:,} to update, {delete:,} to delete. "
        f"{counted(len(plan.jobs), 'job')} affected, {counted(len(plan.warnings), 'warning')}."
    )


def _verdict(plan: Plan) -> str:
    if not plan.harm:
        return "No harm found" + " in what could be checked" * bool(plan.unchecked) + "."
    if harmed := sum(job.harmed for job in plan.jobs):
        return f"Harmful: it would strand or evict {counted(harmed, 'job')}."
    if any(each.trouble == Trouble.KAIWO_FAILED for each in plan.incidents):
        return "Harmful: Kaiwo would fail to apply it."
    return "Harmful: it would leave a queue that admits nothing."
