"""One look at a cluster or at files, with notes on what could not be seen."""

import asyncio
import dataclasses
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskID

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.cli import narrowing
from kueue_exporter.cli.wiring import make_exporter
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.job import POD_GROUP, WORKLOAD
from kueue_exporter.core.queries import Target
from kueue_exporter.core.settings import Settings
from kueue_exporter.kube.auth.credentials import Credentials
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.failures import Reason
from kueue_exporter.kube.files import read_files
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.kube.informer.parts import PartReader
from kueue_exporter.kube.informer.snapshot import list_once
from kueue_exporter.kube.informer.store import AnyStore

Look = tuple[Exporter, list[str]]


class Question(NamedTuple):
    """With one, only what its answer needs is read."""

    target: Target
    with_incidents: bool


def at_files(paths: Sequence[str], settings: Settings, saved_at: float | None = None) -> Look:
    exporter = make_exporter(settings)
    kinds = {(resource.group, resource.kind) for each in exporter.schedulers for resource in each.resources}
    saved = read_files(paths, kinds)
    # A kind of which the files hold nothing is unknown, even where they hold an empty list of it.
    MemoryCluster(exporter.stores, saved.objects)
    workloads, notes = exporter.view().store, list(saved.notes)
    for store in exporter.stores():
        # A file does not say when it was saved, so without that nothing in it can be called overdue.
        for health in store.health.values():
            health.last_contact = saved_at
    if workloads.unreadable and next(workloads.records(), None) is None:
        raise ExporterError(f"no Workload in {', '.join(paths)} can be read. {_unreadable(exporter)[0]}")
    if not any(view.store.listed for view in exporter.views()):
        notes.append(f"There are no Kueue Workloads in {', '.join(paths)}.")
    return exporter, notes + _caveats(exporter, from_files=True)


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
    return exporter, notes + _caveats(exporter, from_files=False)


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


def _caveats(exporter: Exporter, from_files: bool) -> list[str]:
    return [note for each in exporter.schedulers for note in each.caveats(from_files)] + _unreadable(exporter)


def _unreadable(exporter: Exporter) -> list[str]:
    return [
        f"Left out {store.resource.kind} {'/'.join(filter(None, key))}, which cannot be read: {problem}"
        for store in exporter.stores()
        for key, problem in store.unreadable.items()
    ]
