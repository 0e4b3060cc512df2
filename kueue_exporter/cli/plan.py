"""kueue-exporter plan"""

from typing import TYPE_CHECKING

import click

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import printable
from kueue_exporter.cli.options import NAMESPACE, TIME, cluster_flags, flag

if TYPE_CHECKING:
    from kueue_exporter.cli.from_files import Look
    from kueue_exporter.kube.auth.credentials import Credentials

_EXIT_HARM = 4
_NO_CLUSTER = "Anything in a cluster: there is none, so the manifests were checked only against each other."


@click.command()
@click.argument("manifest", nargs=-1, type=click.Path(allow_dash=True, readable=False))
@flag(
    "--delete",
    metavar="KIND/NAME",
    multiple=True,
    help="Also plan to delete this. A LocalQueue is LocalQueue/NAMESPACE/NAME. Repeatable.",
)
@flag(
    "--namespace",
    "-n",
    type=NAMESPACE,
    help="For a LocalQueue that names none. Default: that of the context.",
)
@flag(
    "--filename",
    "-f",
    metavar="STATE",
    multiple=True,
    help="Plan against a saved file or folder rather than a cluster. Repeatable.",
)
@flag("--at", type=TIME, help="With -f: when the files were saved. Default: now.")
@flag(
    "--no-cluster", is_flag=True, help="Check the manifests only against each other, as with no kubeconfig."
)
@flag(
    "--output",
    "-o",
    type=click.Choice(["table", "json", "markdown"]),
    default="table",
    help="The output format.",
)
@cluster_flags
@flag(
    "--kueue-namespace", type=NAMESPACE, default="kueue-system", help="Where Kueue's ConfigMap and Lease are."
)
def plan(
    *,
    manifest: tuple[str, ...],
    delete: tuple[str, ...],
    namespace: str | None,
    filename: tuple[str, ...],
    at: int | None,
    no_cluster: bool,
    output: str,
    kubeconfig: str | None,
    context: str | None,
    kueue_namespace: str,
) -> None:
    """Say what a change to the queues would do, before it is applied.

    MANIFEST is a file or folder of ClusterQueues, Cohorts, ResourceFlavors, LocalQueues, Topologies,
    AdmissionChecks, a KaiwoQueueConfig or KAI Queues, or - for standard input. Nothing is changed. Exit
    status: 0 no harm, 1 could not tell, 4 a queue would admit nothing, or a job be stranded or evicted.
    """
    from kueue_exporter.base.garbage import collector_paused
    from kueue_exporter.base.logs import configure_logs
    from kueue_exporter.cli import from_cluster, from_files, plan_output
    from kueue_exporter.cli.json_output import print_json
    from kueue_exporter.model.settings import Settings
    from kueue_exporter.what_if.plan.compare import plan_change
    from kueue_exporter.what_if.plan.reading import change_of, defaulted_resources, subject_to_delete
    from kueue_exporter.what_if.queue_manifests import read_queue_manifests

    configure_logs("error", "text")
    if not (manifest or delete):
        raise click.UsageError("Give a MANIFEST, or --delete.")
    if at and not filename:
        raise click.UsageError("--at says when files were saved, so it needs -f.")
    if no_cluster and filename:
        raise click.UsageError("Give either --no-cluster or -f.")
    if (manifest + filename).count("-") > 1:
        raise click.UsageError("Standard input can be read only once.")
    credentials = None if filename or no_cluster else _credentials(kubeconfig, context)
    given = namespace
    namespace = namespace or (credentials.profile.namespace if credentials else "default")
    try:
        deleted = [subject_to_delete(each, namespace) for each in delete]
    except ValueError as error:
        raise click.BadParameter(printable(str(error)), param_hint="--delete") from None
    manifests = read_queue_manifests(manifest, namespace)

    settings = Settings(kueue_namespace=kueue_namespace, planning=True)
    if credentials:
        look = from_cluster.at_cluster(credentials, settings, None, None)
        _require_the_queues(look)
    elif filename:
        look = from_files.at_files(filename, settings, at, namespace=given)
    else:
        look = from_files.at_nothing(settings)
    change = change_of(manifests, deleted, look.result.snapshot, namespace)
    ranges = ((each.metadata.namespace, each) for each in look.stores.limit_ranges.records())
    with collector_paused():
        answer = plan_change(look.result, change, defaulted_resources(ranges))
    if not (credentials or filename):
        answer.unchecked.insert(0, _NO_CLUSTER)

    if output == "json":
        print_json(answer)
    elif output == "markdown":
        click.echo(plan_output.as_markdown(answer))
    else:
        plan_output.print_plan(answer)
    for note in (*manifests.notes, *look.notes):
        click.echo(f"Note: {printable(note)}", err=True)
    raise SystemExit(_EXIT_HARM if answer.harm else 0)


def _credentials(kubeconfig: str | None, context: str | None) -> "Credentials | None":
    """None only where no cluster is named at all. One that cannot be reached must not pass for none."""
    from kueue_exporter.kube.auth.credentials import Credentials
    from kueue_exporter.kube.auth.kubeconfig import NoKubeconfig

    try:
        return Credentials(kubeconfig, context)
    except NoKubeconfig:
        if context:
            raise
        return None


def _require_the_queues(look: "Look") -> None:
    """Without them a harmful change would pass."""
    stores, kueue = look.stores, look.stores.kueue
    assert stores.kai
    for store in (kueue.cluster_queues, kueue.local_queues, kueue.cohorts, stores.kai.queues):
        if store.installed and not store.listed:
            raise ExporterError(store.problem or f"cannot list {store.resource.plural}")
