"""kueue-exporter wait"""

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

_EXIT_STATUS = {"admitted": 0, "timed_out": 3, "deleted": 4, "finished": 4, "action_needed": 4}


@click.command()
@click.argument("name", type=TARGET, shell_complete=job_names)
@flag("--namespace", "-n", type=NAMESPACE, help="Default: that of the kubeconfig's context.")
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
    timeout: float,
    fail_fast: bool,
    output: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Wait until a Workload is admitted.

    NAME is as for explain: train, job/train or one of its Pods. Exit status: 0 admitted, 1 could not look,
    3 timed out, 4 it will not be admitted.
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
            result = asyncio.run(from_server.wait(remote, name, namespace, timeout, fail_fast, show))
    else:
        progress, waiting = prepare_wait(name, namespace, timeout, fail_fast, kubeconfig, context)
        if sys.stderr.isatty():
            from kueue_exporter.cli.progress import with_progress

            waiting = with_progress(waiting, progress, kubeconfig, context)
        result = asyncio.run(waiting)
    if output == "json":
        rows = [result.workload] if result.workload else []
        print_json({"outcome": result.outcome, "message": result.message, "workloads": rows})
    if output != "json" or not result.admitted:
        click.echo(printable(result.message), err=not result.admitted)
    raise SystemExit(_EXIT_STATUS[result.outcome])
