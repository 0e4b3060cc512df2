"""kueue-exporter history"""

import time

import click

from kueue_exporter.base.text import printable
from kueue_exporter.base.times import parse_since
from kueue_exporter.cli.completion import paths
from kueue_exporter.cli.options import NAMESPACE, Parsed, ServerFlags, asking_flags, cluster_flags, flag

_DEFAULT_SECONDS = 24 * 3600


@click.command()
@flag("--namespace", "-n", type=NAMESPACE, help="Default: that of the context, or every one in the files.")
@flag("--all-namespaces", "-A", is_flag=True, help="Every namespace.")
@flag(
    "--since",
    type=Parsed("duration", lambda text: parse_since(text, time.time())),
    help="Only jobs that ended in this long, or since this time. Default: 24h, and no limit with -f.",
)
@flag("--outcome", type=click.Choice(["succeeded", "failed", "deleted", "unknown"]), help="Only these.")
@flag("--node", metavar="NAME", default="", help="Only jobs that had a Pod on this node.")
@flag(
    "--filename",
    "-f",
    metavar="FILE",
    multiple=True,
    shell_complete=paths,
    help="Replay these saved watch events. Repeatable; - is standard input.",
)
@flag(
    "--output", "-o", type=click.Choice(["table", "json", "csv"]), default="table", help="The output format."
)
@cluster_flags
@asking_flags
def history(
    *,
    server: ServerFlags | None,
    namespace: str | None,
    all_namespaces: bool,
    since: int | None,
    outcome: str | None,
    node: str,
    filename: tuple[str, ...],
    output: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """List the jobs that have ended, newest first.

    A running exporter remembers them: ask it with --server. Without that or -f, only the finished jobs
    that the cluster still holds are known.
    """
    import asyncio

    from kueue_exporter.base.logs import configure_logs
    from kueue_exporter.cli import ended_jobs
    from kueue_exporter.cli.remote import Remote
    from kueue_exporter.kube.auth.credentials import Credentials

    configure_logs("error", "text")
    if since is None:
        since = 0 if filename else int(time.time()) - _DEFAULT_SECONDS
    wanted = ended_jobs.Wanted(None if all_namespaces else namespace, since, outcome or "", node)
    is_default = not (namespace or all_namespaces)
    if server:
        remote = Remote(server, kubeconfig, context)
        wanted = wanted._replace(namespace=remote.default_namespace()) if is_default else wanted
        page, notes = asyncio.run(ended_jobs.from_server(remote, wanted)), list[str]()
    elif filename:
        page, notes = ended_jobs.from_files(filename, wanted)
    else:
        credentials = Credentials(kubeconfig, context)
        wanted = wanted._replace(namespace=credentials.profile.namespace) if is_default else wanted
        page, notes = ended_jobs.from_cluster(credentials, wanted)
    ended_jobs.print_page(page, wanted.namespace, output)
    coverage = [] if output == "json" else [f"The history is complete since {page.complete_since}."]
    for note in filter(None, (*notes, page.problem, *coverage)):
        click.echo(f"Note: {printable(note)}", err=True)
