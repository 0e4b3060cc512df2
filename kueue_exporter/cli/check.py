"""kueue-exporter check"""

import click

from kueue_exporter.base.text import printable
from kueue_exporter.cli.options import (
    NAMESPACE,
    TIME,
    ServerFlags,
    asking_flags,
    cluster_flags,
    flag,
    output_flag,
)
from kueue_exporter.model.job_kinds import JOB_KINDS

_EXIT_WOULD_NOT_START = 4
_HELP = f"""Say whether jobs would start, before they are submitted.

MANIFEST is a file of jobs, or - for standard input. The kinds are {", ".join(sorted(JOB_KINDS))} and
Workload. Of another kind, such as an Argo Workflow, the Pods that can be seen are judged.

Exit status: 0 all would start, now or later, 1 could not tell, 4 one would not.
"""


@click.command(help=_HELP)
@click.argument("manifest", nargs=-1, required=True, type=click.Path(allow_dash=True, readable=False))
@flag(
    "--namespace", "-n", type=NAMESPACE, help="For a manifest that names none. Default: that of the context."
)
@flag(
    "--filename",
    "-f",
    metavar="STATE",
    multiple=True,
    help="Check against a saved file or folder rather than a cluster. Repeatable.",
)
@flag("--at", type=TIME, help="With -f: when the files were saved. Default: now.")
@output_flag
@cluster_flags
@flag(
    "--kueue-namespace", type=NAMESPACE, default="kueue-system", help="Where Kueue's ConfigMap and Lease are."
)
@asking_flags
def check(
    *,
    server: ServerFlags | None,
    manifest: tuple[str, ...],
    namespace: str | None,
    filename: tuple[str, ...],
    at: int | None,
    output: str,
    kubeconfig: str | None,
    context: str | None,
    kueue_namespace: str,
) -> None:
    import asyncio

    from kueue_exporter.base.logs import configure_logs
    from kueue_exporter.cli import check_server, from_cluster, from_files, from_server, terminal
    from kueue_exporter.cli.json_output import print_json
    from kueue_exporter.cli.remote import Remote
    from kueue_exporter.kube.auth.credentials import Credentials
    from kueue_exporter.model.checks import WOULD_NOT_START, CheckedJob, UnjudgedJob
    from kueue_exporter.model.job import WORKLOAD
    from kueue_exporter.model.settings import Settings
    from kueue_exporter.present.viewer import shown_check
    from kueue_exporter.schedulers.kueue.check.files import read_manifests
    from kueue_exporter.what_if.check import check_jobs
    from kueue_exporter.what_if.check_kai import is_for_kai

    configure_logs("error", "text")
    if at and not filename:
        raise click.UsageError("--at says when files were saved, so it needs -f.")
    if (manifest + filename).count("-") > 1:
        raise click.UsageError("Standard input can be read only once.")
    jobs = read_manifests(manifest)
    if server:
        remote = Remote(server, kubeconfig, context)
        namespace = namespace or remote.default_namespace() or "default"
        named = {job.metadata.namespace or namespace for job in jobs}
        answer = asyncio.run(from_server.check(remote, check_server.question(jobs, namespace), named))
        checked, unjudged, notes = answer.jobs, answer.unjudged, answer.notes
    else:
        credentials = None if filename else Credentials(kubeconfig, context)
        given = namespace
        namespace = namespace or (credentials.profile.namespace if credentials else "default")
        namespaces = tuple(dict.fromkeys(job.metadata.namespace or namespace for job in jobs))
        settings = Settings(kueue_namespace=kueue_namespace, checking=namespaces)
        if credentials:
            # A TrainJob's scheduler is in its runtime.
            kind = None if any(job.training or is_for_kai(job) for job in jobs) else WORKLOAD
            stores, result, notes = from_cluster.at_cluster(credentials, settings, namespaces[0], kind)
        else:
            stores, result, notes = from_files.at_files(filename, settings, at, namespace=given)

        assert stores.check
        results = check_jobs(result, stores.check.beside(result.kueue), jobs, namespace, bool(filename))
        results = list(map(shown_check, results))
        checked = [each for each in results if isinstance(each, CheckedJob)]
        unjudged = [each for each in results if isinstance(each, UnjudgedJob)]
    if output == "json":
        print_json({"jobs": checked, "unjudged": unjudged})
    else:
        terminal.print_checks(checked)
    for note in notes:
        click.echo(f"Note: {printable(note)}", err=True)
    for job in unjudged:
        click.echo(
            printable(f"Error: cannot judge {job.kind} {job.namespace}/{job.name}: {job.reason}"), err=True
        )
    if any(job.outcome in WOULD_NOT_START for job in checked):
        raise SystemExit(_EXIT_WOULD_NOT_START)
    raise SystemExit(1 if unjudged else 0)
