"""kueue-exporter report"""

import time
from typing import Any

import click

from kueue_exporter.base.text import printable
from kueue_exporter.base.times import parse_duration, parse_time
from kueue_exporter.cli.options import Parsed, ServerFlags, asking_flags, cluster_flags, flag
from kueue_exporter.cli.prometheus_flags import access_flags
from kueue_exporter.report.model import Grouping

# --server has a token file of its own.
_PREFIX = "prometheus_"
_SHORTEST, _LONGEST = 10, 1100 * 86400


def _length(text: str) -> float:
    if not _SHORTEST <= (seconds := parse_duration(text)) <= _LONGEST:
        raise ValueError(f"{text!r} is not between 10s and 1100d")
    return seconds


def _moment(text: str) -> int:
    if (seconds := parse_time(text)) is None:
        raise ValueError(f"{text!r} is not a time such as 2026-03-01 or 2026-03-01T09:00:00+01:00")
    return seconds


@click.command()
@flag("--prometheus", variable="url", metavar="URL", required=True, help="Any Prometheus-compatible API.")
@flag("--since", type=Parsed("duration", _length), default="7d", help="The length of the period.")
@flag("--until", type=Parsed("time", _moment), help="Its end, in UTC unless it has a zone. Default: now.")
@flag(
    "--by",
    type=click.Choice(["team", "namespace", "cluster_queue"]),
    help="Default: team, or namespace where there are no teams.",
)
@flag("--cluster", metavar="NAME", help="Only series with this cluster label. Default: each cluster.")
@flag("--resource", metavar="NAME", help="Only this resource. Default: each one.")
@flag(
    "--output",
    "-o",
    type=click.Choice(["table", "json", "csv", "html"]),
    default="table",
    help="The output format.",
)
@access_flags(timeout="2m", prefix=_PREFIX)
@cluster_flags
@asking_flags
def report(
    *,
    server: ServerFlags | None,
    kubeconfig: str | None,
    context: str | None,
    since: float,
    until: int | None,
    by: Grouping | None,
    cluster: str | None,
    resource: str | None,
    output: str,
    **access: Any,
) -> None:
    """Say who used the accelerators, who waited, and what was wasted and why.

    With --server, it also lists the jobs that wasted most, from that exporter's history.
    """
    import asyncio

    from kueue_exporter.base.prometheus import Access
    from kueue_exporter.cli.json_output import print_json
    from kueue_exporter.cli.remote import Remote
    from kueue_exporter.cli.wasteful_jobs import add_jobs
    from kueue_exporter.report.build import make_report
    from kueue_exporter.report.page import render_html
    from kueue_exporter.report.period import Period
    from kueue_exporter.report.spreadsheet import render_csv
    from kueue_exporter.report.table import render_table

    end = until or int(time.time())
    period = Period(end - int(since), end)
    access = {name.removeprefix(_PREFIX): value for name, value in access.items()}
    remote = Remote(server, kubeconfig, context) if server else None
    result = asyncio.run(make_report(Access(**access), period, by, cluster, resource))
    if remote:
        result = asyncio.run(add_jobs(result, period, remote))
    if output == "json":
        print_json(result)
    elif output == "table":
        click.echo(render_table(result), nl=False)
    else:
        # Files are UTF-8, whatever the terminal is.
        click.echo((render_csv if output == "csv" else render_html)(result).encode(), nl=False)
    for warning in result.warnings:
        click.echo(f"Note: {printable(warning)}", err=True)
