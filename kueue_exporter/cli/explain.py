"""kueue-exporter explain"""

import time
from typing import TYPE_CHECKING

import click

from kueue_exporter.base.text import printable
from kueue_exporter.cli.completion import job_names, paths
from kueue_exporter.cli.options import (
    NAMESPACE,
    TARGET,
    TIME,
    ServerFlags,
    asking_flags,
    cluster_flags,
    flag,
    output_flag,
    reading_flags,
)
from kueue_exporter.cli.prometheus_flags import gpu_use_flags

if TYPE_CHECKING:
    from kueue_exporter.gpu_use.reader import Reader


@click.command()
@click.argument("name", type=TARGET, required=False, shell_complete=job_names)
@flag("--namespace", "-n", type=NAMESPACE, help="Default: that of the context, or every one in the files.")
@flag("--all-namespaces", "-A", is_flag=True, help="Every namespace.")
@flag("--all", variable="include_healthy", is_flag=True, help="Also running and finished Workloads.")
@flag(
    "--filename",
    "-f",
    metavar="FILE",
    multiple=True,
    shell_complete=paths,
    help="Read a file or folder rather than a cluster. Repeatable; - is standard input.",
)
@flag("--at", type=TIME, help="With -f: when the files were saved. Default: now.")
@output_flag
@cluster_flags
@reading_flags
@asking_flags
@gpu_use_flags(timeout="20s")
def explain(
    *,
    gpu_reader: "Reader | None",
    server: ServerFlags | None,
    name: str | None,
    namespace: str | None,
    all_namespaces: bool,
    include_healthy: bool,
    filename: tuple[str, ...],
    at: int | None,
    output: str,
    kubeconfig: str | None,
    context: str | None,
    pods_ready_timeout: float | None,
    pods_ready_recovery_timeout: float | None,
    kueue_namespace: str,
    pods: bool | None,
) -> None:
    """Say why jobs are not running.

    NAME is a job's name, a Workload, one of its Pods, or an owner such as job/train or deployment/serve.
    Without it, the incidents and a table of all that need a look.
    """
    import asyncio

    from kueue_exporter.base.logs import configure_logs
    from kueue_exporter.cli import answers, from_files
    from kueue_exporter.model.settings import PodsReadyTimeouts, Settings
    from kueue_exporter.present.queries import Target

    configure_logs("error", "text")
    timeouts = PodsReadyTimeouts(pods_ready_timeout, pods_ready_recovery_timeout)
    namespace = None if all_namespaces else namespace
    target = Target.parse(name) if name else None
    about_a_job = target is not None and not target.job_kind and target.owner_kind not in ("pod", "pods")
    settings = Settings(timeouts=timeouts, kueue_namespace=kueue_namespace, pods=pods, every_job=about_a_job)
    if at and not filename:
        raise click.UsageError("--at says when files were saved, so it needs -f.")
    if server:
        from kueue_exporter.cli import from_server
        from kueue_exporter.cli.remote import Remote

        remote = Remote(server, kubeconfig, context)
        namespace = None if all_namespaces else namespace or remote.default_namespace()
        _print_notes(asyncio.run(from_server.explain(remote, name, namespace, include_healthy, output)))
        return
    events = []
    gpu_use = asyncio.run(gpu_reader.read(at or time.time())) if gpu_reader else None
    if filename:
        saved = from_files.read_saved(filename, settings, with_events=target is not None)
        _, result, notes = from_files.at_files(filename, settings, at, saved, namespace, gpu_use)
        events = saved.events
    else:
        from kueue_exporter.cli import from_cluster
        from kueue_exporter.kube.auth.credentials import Credentials

        credentials = Credentials(kubeconfig, context)
        namespace = None if all_namespaces else namespace or credentials.profile.namespace
        kind = target.job_kind if target else None
        question = from_cluster.Question(target, with_incidents=output == "json") if target else None
        _, result, notes = from_cluster.at_cluster(credentials, settings, namespace, kind, question, gpu_use)

    if gpu_use and gpu_use.unknown:
        notes.append(f"GPU use is unknown: {gpu_use.unknown}.")
    if target:
        answers.about_one(result, target, namespace, output, events)
    else:
        answers.about_all(result, namespace, include_healthy, output)
    _print_notes(notes)


def _print_notes(notes: list[str]) -> None:
    for note in notes:
        click.echo(f"Note: {printable(note)}", err=True)
