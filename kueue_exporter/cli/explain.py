"""kueue-exporter explain"""

import click

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import printable
from kueue_exporter.cli.options import NAMESPACE, TARGET, cluster_flags, flag, output_flag, reading_flags


@click.command()
@click.argument("name", type=TARGET, required=False)
@flag("--namespace", "-n", type=NAMESPACE, help="Default: that of the context, or every one in the files.")
@flag("--all-namespaces", "-A", is_flag=True, help="Every namespace.")
@flag("--all", variable="include_healthy", is_flag=True, help="Also running and finished Workloads.")
@flag(
    "--filename",
    "-f",
    metavar="FILE",
    multiple=True,
    help="Read a file or folder rather than a cluster. Repeatable; - is standard input.",
)
@output_flag
@cluster_flags
@reading_flags
def explain(
    *,
    name: str | None,
    namespace: str | None,
    all_namespaces: bool,
    include_healthy: bool,
    filename: tuple[str, ...],
    output: str,
    kubeconfig: str | None,
    context: str | None,
    pods_ready_timeout: float | None,
    pods_ready_recovery_timeout: float | None,
    kueue_namespace: str,
) -> None:
    """Say why Workloads are not running.

    NAME is a Workload's name, or its owner as job/train. Without it, a table of all that need a look.
    """
    from kueue_exporter.base.logs import configure_logs
    from kueue_exporter.cli import looking, terminal
    from kueue_exporter.cli.json_output import print_json
    from kueue_exporter.kube.auth.credentials import Credentials
    from kueue_exporter.schedulers.kueue.record import PodsReadyTimeouts
    from kueue_exporter.schedulers.kueue.rows import make_row
    from kueue_exporter.schedulers.kueue.search import NEEDS_A_LOOK, Target, find_page, find_target
    from kueue_exporter.schedulers.kueue.state import Settings

    configure_logs("error", "text")
    timeouts = PodsReadyTimeouts(pods_ready_timeout, pods_ready_recovery_timeout)
    settings = Settings(timeouts=timeouts, kueue_namespace=kueue_namespace)
    namespace = None if all_namespaces else namespace
    if filename:
        exporter, notes = looking.at_files(filename, settings)
    else:
        credentials = Credentials(kubeconfig, context)
        namespace = None if all_namespaces else namespace or credentials.profile.namespace
        with_others = name is None and output != "json"
        exporter, notes = looking.at_cluster(credentials, settings, namespace, with_others)

    kueue = exporter.kueue
    view = kueue.view()
    within = f" in namespace {namespace}" if namespace else ""
    if name:
        records = find_target(kueue, Target.parse(name), namespace)
        if not records:
            unread = " among those that could be read" if kueue.workloads.unreadable else ""
            raise ExporterError(f"there is no Workload for {name}{within}{unread}")
    else:
        filters = {"namespace": (namespace,)} if namespace else {}
        records = find_page(view, filters | ({} if include_healthy else {"attention": NEEDS_A_LOOK})).records
    rows = [make_row(kueue, view, record) for record in records]

    if output == "json":
        print_json({"workloads": rows})
    elif name:
        terminal.print_details(rows)
    else:
        terminal.print_table(rows, namespace)
        if not rows and kueue.workloads.listed:
            click.echo(
                f"There are no Workloads{within}."
                if include_healthy
                else f"No Workload{within} needs a look."
            )
        terminal.print_findings(exporter.findings())
    for note in notes:
        click.echo(f"Note: {printable(note)}", err=True)
