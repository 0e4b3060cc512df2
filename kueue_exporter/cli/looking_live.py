"""One look at a cluster, with notes on what could not be seen."""

import asyncio
import dataclasses
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskID

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.cli import narrowing
from kueue_exporter.cli.looking import Look, caveats
from kueue_exporter.cli.wiring import make_exporter
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.job import POD_GROUP, WORKLOAD
from kueue_exporter.core.queries import Target
from kueue_exporter.core.settings import Settings
from kueue_exporter.kube.auth.credentials import Credentials
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.failures import Reason
from kueue_exporter.kube.informer.part_reader import PartReader
from kueue_exporter.kube.informer.snapshot import list_once
from kueue_exporter.kube.informer.store import AnyStore


class Question(NamedTuple):
    """With one, only what its answer needs is read."""

    target: Target
    with_incidents: bool


def at_cluster(
    credentials: Credentials,
    settings: Settings,
    namespace: str | None,
    kind: str | None,
    question: Question | None = None,
) -> Look:
    """`kind` is the only kind of job that is asked about, if there is one."""

    async def read() -> Exporter:
        async with Client(credentials) as client:
            return await read_cluster(client, settings, namespace, kind, question)

    exporter = asyncio.run(read())
    workloads, needed = exporter.view().store, exporter.view(kind or WORKLOAD).store
    if not needed.listed and needed.installed is not False:
        raise ExporterError(needed.problem or f"cannot list {needed.resource.kind}s")
    notes = []
    if workloads.installed is False:
        if not any(next(iter(scheduler.stores())).installed for scheduler in exporter.schedulers):
            raise ExporterError("this cluster does not serve Kueue's Workloads")
        notes.append("Kueue is not installed in this cluster.")
    unseen = [store for store in exporter.stores() if store.problem and not store.declined]
    notes += filter(None, [exporter.declined()])
    if forbidden := [store.resource.plural for store in unseen if _was_forbidden(store)]:
        notes.append(f"Could not see {', '.join(forbidden)}: no permission. Trouble there is not shown.")
    notes += [f"Could not see {s.resource.plural}: {s.problem}" for s in unseen if not _was_forbidden(s)]
    return exporter, notes + caveats(exporter, from_files=False)


async def read_cluster(
    client: Client, settings: Settings, namespace: str | None, kind: str | None, question: Question | None
) -> Exporter:
    async def read(settings: Settings, question: Question | None) -> tuple[Exporter, bool]:
        exporter = make_exporter(settings, kaiwo=kind is None and not question, kai=kind != WORKLOAD)
        with _progress_bars() as show:
            if question is None:
                await list_once(client, exporter.stores, show)
                return exporter, True
            reader = PartReader(client, show)
            plan = narrowing.plan(exporter, reader, question.target, namespace, question.with_incidents)
            return exporter, await reader.follow(plan)

    # A queue's order runs across namespaces, so the whole cluster is tried first.
    exporter, sound = await read(settings, question)
    while namespace and (narrowed := _within_permissions(settings, exporter, namespace, kind)) != settings:
        settings = narrowed
        exporter, sound = await read(settings, question)
    return exporter if sound else (await read(settings, None))[0]


def _within_permissions(settings: Settings, exporter: Exporter, namespace: str, kind: str | None) -> Settings:
    refused = {store.resource.kind for store in exporter.stores() if _was_forbidden(store)}
    needed = {kind, WORKLOAD, "LocalQueue"} if exporter.view().store.installed else {POD_GROUP}
    if refused & needed:
        return dataclasses.replace(settings, namespaces=(namespace,))
    if refused & {"Pod", "Job", "Event"} and not settings.namespaces:
        return dataclasses.replace(settings, pod_namespaces=(namespace,))
    return settings


@contextmanager
def _progress_bars() -> Iterator[Callable[[AnyStore, int, int | None], None]]:
    display = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )
    bars: dict[AnyStore, TaskID] = {}

    def show(store: AnyStore, done: int, total: int | None) -> None:
        # Only a list of several pages has a total, and only that is worth a bar.
        if total and store not in bars:
            display.start()
            bars[store] = display.add_task(f"Reading {store.resource.plural}", total=total)
        if store in bars:
            display.update(bars[store], completed=done)

    try:
        yield show
    finally:
        if bars:
            display.stop()


def _was_forbidden(store: AnyStore) -> bool:
    return store.counts.errors[Reason.FORBIDDEN] > 0
