"""kueue-exporter completion, and the names that a shell offers."""

import re

import click
from click.shell_completion import CompletionItem, get_completion_class

from kueue_exporter.base.errors import ExporterError

# A shell is frozen while it waits.
_PATIENCE_SECONDS = 3


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, flags and job names.

    For bash: source <(kueue-exporter completion bash)
    """
    completer = get_completion_class(shell)
    assert completer is not None
    click.echo(
        completer(context.find_root().command, {}, "kueue-exporter", "_KUEUE_EXPORTER_COMPLETE").source()
    )


def paths(_context: click.Context, _param: click.Parameter, word: str) -> list[CompletionItem]:
    return [CompletionItem(word, type="file")]


def job_names(context: click.Context, _param: click.Parameter, word: str) -> list[str]:
    """Of the unfinished jobs in the namespace. None where the cluster does not answer at once."""
    import asyncio

    from kueue_exporter.base.logs import configure_logs
    from kueue_exporter.base.text import check_namespace
    from kueue_exporter.kube.auth.credentials import Credentials
    from kueue_exporter.kube.client import Client
    from kueue_exporter.kube.informer.list_once import list_once
    from kueue_exporter.model.codes import FINISHED
    from kueue_exporter.model.settings import Settings
    from kueue_exporter.state.stores import Stores

    async def names() -> set[str]:
        credentials = Credentials(context.params.get("kubeconfig"), context.params.get("context"))
        namespace = check_namespace(context.params.get("namespace") or credentials.profile.namespace)
        store = Stores(Settings(namespaces=(namespace,))).kueue.workloads
        async with asyncio.timeout(_PATIENCE_SECONDS), Client(credentials) as client:
            await list_once(client, lambda: [store])
        jobs = [job for job in store.records() if job.diagnosis.phase is not FINISHED]
        if "/" in word:
            return {f"{job.owner_kind.lower() or 'workload'}/{job.owner_name or job.name}" for job in jobs}
        return {job.owner_name or job.name for job in jobs}

    configure_logs("error", "text")
    try:
        found = () if context.params.get("filename") else asyncio.run(names())
    except (ExporterError, TimeoutError, ValueError):
        return []
    # An owner's name is free text, and a shell would put it on the command line.
    return sorted(name for name in found if name.startswith(word) and re.fullmatch(r"[\w./-]+", name))
