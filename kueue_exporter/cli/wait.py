"""kueue-exporter wait"""

from typing import TYPE_CHECKING

import click

from kueue_exporter.base.text import printable
from kueue_exporter.cli.completion import job_names
from kueue_exporter.cli.options import (
    DURATION,
    NAMESPACE,
    TARGET,
    ServerFlags,
    asking_flags,
    cluster_flags,
    flag,
    output_flag,
)

if TYPE_CHECKING:
    from kueue_exporter.one_job.wait_progress import Goal

_GOALS = ("admitted", "running", "succeeded")
_TIMED_OUT, _WILL_NOT_GET_THERE = 3, 4


@click.command()
@click.argument("name", type=TARGET, shell_complete=job_names)
@flag("--namespace", "-n", type=NAMESPACE, help="Default: that of the kubeconfig's context.")
@flag("--for", variable="goal", type=click.Choice(_GOALS), default="admitted", help="What to wait for.")
@flag("--timeout", type=DURATION, default="30s", help="How long to wait. 0 looks once.")
@flag("--fail-fast", is_flag=True, help="Give up once it has needed action, or fitted no flavor, for 5 s.")
@output_flag
@cluster_flags
@asking_flags
def wait(
    *,
    server: ServerFlags | None,
    name: str,
    namespace: str | None,
    goal: "Goal",
    timeout: float,
    fail_fast: bool,
    output: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Wait until a Workload is admitted, runs or has succeeded.

    NAME is as for explain: train, job/train or one of its Pods. Exit status: 0 it got there,
    1 could not look, 3 timed out, 4 it will not get there.
    """
    import asyncio
    import gc
    import sys

    from kueue_exporter.base.logs import configure_logs
    from kueue_exporter.cli.json_output import print_json
    from kueue_exporter.waiting import prepare_wait

    configure_logs("error")
    # Collecting the imported modules at exit would add a tenth of a second to the answer.
    gc.freeze()
    if server:
        from kueue_exporter.cli import from_server
        from kueue_exporter.cli.progress import status_line
        from kueue_exporter.cli.remote import Remote

        remote = Remote(server, kubeconfig, context)
        namespace = namespace or remote.default_namespace() or "default"
        with status_line() as show:
            result = asyncio.run(from_server.wait(remote, name, namespace, timeout, fail_fast, goal, show))
    else:
        progress, waiting = prepare_wait(name, namespace, timeout, fail_fast, kubeconfig, context, goal)
        if sys.stderr.isatty():
            from kueue_exporter.cli.progress import with_progress

            waiting = with_progress(waiting, progress, kubeconfig, context)
        result = asyncio.run(waiting)
    if output == "json":
        rows = [result.workload] if result.workload else []
        print_json({"outcome": result.outcome, "message": result.message, "workloads": rows})
    if output != "json" or not result.reached:
        click.echo(printable(result.message), err=not result.reached)
    raise SystemExit(
        0 if result.reached else _TIMED_OUT if result.outcome == "timed_out" else _WILL_NOT_GET_THERE
    )
