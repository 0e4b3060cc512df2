"""kueue-exporter serve"""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kueue_exporter.base.text import check_namespace
from kueue_exporter.base.times import parse_duration
from kueue_exporter.cli.options import DURATION, Parsed, cluster_flags, flag, reading_flags, server_flags
from kueue_exporter.cli.prometheus_flags import gpu_use_flags
from kueue_exporter.cli.signals import exit_on_sigterm
from kueue_exporter.kube.resource import Resource

if TYPE_CHECKING:
    from kueue_exporter.gpu_use.reader import Reader


def _namespaces(text: str) -> list[str]:
    return [check_namespace(name) for name in text.split(",") if name]


def _label_key(text: str) -> str:
    if text and not re.fullmatch(
        r"([a-z0-9][a-z0-9.-]*/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", text, re.ASCII
    ):
        raise ValueError(f"{text!r} is not the key of a label, such as team or example.com/team")
    return text


def _job_kinds(text: str) -> list[Resource]:
    kinds = []
    for each in filter(None, text.split(",")):
        found = re.fullmatch(r"([A-Z][A-Za-z0-9]*)=([a-z0-9-]+)\.([a-z0-9][a-z0-9.-]*)", each)
        if not found:
            raise ValueError(f"{each!r} is not KIND=RESOURCE.GROUP, such as Workflow=workflows.argoproj.io")
        kinds.append(Resource(found[3], found[2], found[1], ()))
    return kinds


def _rate(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(f"{text!r} is not a rate above 0")
    return float(text)


def _size(text: str) -> int:
    if not (
        form := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([KMGT])(i?))?B?", text, re.IGNORECASE | re.ASCII)
    ):
        raise ValueError(f"{text!r} is not a size such as 500Mi or 2Gi")
    size = int(float(form[1]) * (1024 if form[3] else 1000) ** " KMGT".index((form[2] or " ").upper()))
    if size < 64 * 1024:
        raise ValueError(f"{text!r} is less than 64Ki, and would hold no job")
    return size


def _retention(text: str) -> float:
    if not 0 < (seconds := parse_duration(text)) < math.inf:
        raise ValueError(f"{text!r} would keep no job")
    return seconds


@click.command()
@server_flags
@flag(
    "--web.auth",
    type=click.Choice(["none", "kubernetes"], case_sensitive=False),
    help="kubernetes: ask for a token, and show only the namespaces in which it may list Workloads "
    "or PodGroups. "
    "none: ask for no token. Needed beyond loopback, unless the web config file authenticates.",
)
@flag("--web.behind-tls-proxy", is_flag=True, help="Take tokens over plain HTTP, since a proxy ends TLS.")
@cluster_flags
@flag(
    "--namespace",
    "-n",
    type=Parsed("name", _namespaces),
    multiple=True,
    help="Watch only this namespace. Repeatable. Default: all.",
)
@flag("--selector", "-l", default="", metavar="LABELS", help="Watch only Workloads with these labels.")
@flag("--qps", type=Parsed("rate", _rate), default=50.0, help="Requests a second to the API server.")
@flag("--burst", type=click.IntRange(1), default=100, help="Requests that may go at once, above that rate.")
@reading_flags
@flag(
    "--job-kind",
    type=Parsed("kind", _job_kinds),
    multiple=True,
    help="Also watch this kind of job, as in Workflow=workflows.argoproj.io. Repeatable.",
)
@flag(
    "--max-groups", type=click.IntRange(1), default=10000, help="Past this, queue names fold into __other__."
)
@flag("--max-named-workloads", type=click.IntRange(0), default=1000, help="Series that name a Workload.")
@flag(
    "--team-label", type=Parsed("key", _label_key), default="", help="The Namespace label that names a team."
)
@flag(
    "--accounting-resource",
    metavar="NAME",
    multiple=True,
    help="Account for this resource, such as cpu. Repeatable. Default: the accelerators.",
)
@flag(
    "--scrape-interval", type=DURATION, default="30s", help="A new accounting series reads 0 for this long."
)
@flag(
    "--history.path", metavar="FILE", help="Keep ended jobs in this SQLite file. Default: in memory, to 32Mi."
)
@flag(
    "--history.retention", type=Parsed("duration", _retention), default="30d", help="How long to keep them."
)
@flag(
    "--history.max-size",
    type=Parsed("size", _size),
    default="512Mi",
    help="Past this, the namespace that takes most room loses its oldest.",
)
@flag("--kaiwo/--no-kaiwo", default=True, help="Watch Kaiwo where it is installed.")
@flag("--kai/--no-kai", default=True, help="Watch KAI Scheduler where it is installed.")
@gpu_use_flags(timeout="2m")
def serve(
    *,
    gpu_reader: "Reader | None",
    web_listen_address: str,
    web_config_file: str | None,
    web_auth: str | None,
    web_behind_tls_proxy: bool,
    log_level: str,
    log_format: str,
    kubeconfig: str | None,
    context: str | None,
    namespace: tuple[list[str], ...],
    selector: str,
    qps: float,
    burst: int,
    pods_ready_timeout: float | None,
    pods_ready_recovery_timeout: float | None,
    kueue_namespace: str,
    pods: bool | None,
    job_kind: tuple[list[Resource], ...],
    max_groups: int,
    max_named_workloads: int,
    team_label: str,
    accounting_resource: tuple[str, ...],
    scrape_interval: float,
    history_path: str | None,
    history_retention: float,
    history_max_size: int,
    kaiwo: bool,
    kai: bool,
) -> None:
    """Watch a cluster, and serve its metrics and status page."""
    exit_on_sigterm()
    import asyncio

    from kueue_exporter.base.logs import configure_logs
    from kueue_exporter.cli.daemon import run_daemon
    from kueue_exporter.engine.exporter import Exporter
    from kueue_exporter.engine.fetch_loop import FetchLoop
    from kueue_exporter.gpu_use.readings import Readings
    from kueue_exporter.history.database import Limits
    from kueue_exporter.history.recorder import History
    from kueue_exporter.kube.auth.credentials import Credentials
    from kueue_exporter.kube.client import Client
    from kueue_exporter.kube.informer.watch import keep_current
    from kueue_exporter.model.settings import PodsReadyTimeouts, Settings
    from kueue_exporter.web.security.access import Access

    configure_logs(log_level, log_format, queued=True)
    credentials = Credentials(kubeconfig, context)
    settings = Settings(
        namespaces=tuple(sorted({name for names in namespace for name in names})),
        selector=selector,
        timeouts=PodsReadyTimeouts(pods_ready_timeout, pods_ready_recovery_timeout),
        kueue_namespace=kueue_namespace,
        pods=pods,
        job_kinds=tuple(kind for kinds in job_kind for kind in kinds),
        max_groups=max_groups,
        max_named_workloads=max_named_workloads,
        team_label=team_label,
        accounting_resources=frozenset(
            name for names in accounting_resource for name in names.split(",") if name
        ),
        scrape_interval=scrape_interval,
    )
    exporter = Exporter(settings, kaiwo, kai)

    def publish(readings: Readings) -> None:
        exporter.stores.gpu_use = readings

    async def watch() -> None:
        async with Client(credentials, qps, burst) as client:
            tasks = [asyncio.create_task(FetchLoop(client, exporter, qps).run())]
            if gpu_reader:
                tasks.append(asyncio.create_task(gpu_reader.keep_current(publish)))
            try:
                await keep_current(client, exporter.stores.wanted, meanwhile=exporter.keep_up)
            finally:
                for task in tasks:
                    task.cancel()

    run_daemon(
        exporter,
        watch,
        web_listen_address,
        web_config_file,
        Access(web_auth, web_behind_tls_proxy),
        credentials,
        History(Path(history_path) if history_path else None, Limits(history_retention, history_max_size)),
    )
