"""One look at a cluster, with notes on what could not be seen."""

import asyncio
import dataclasses
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskID

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.cli.from_files import Look, caveats
from kueue_exporter.engine.fetch_loop import fetch_once
from kueue_exporter.engine.once import Evaluator
from kueue_exporter.engine.wants import wants_of
from kueue_exporter.gpu_use.readings import Readings
from kueue_exporter.kube.auth.credentials import Credentials
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.failures import Reason
from kueue_exporter.kube.informer.list_once import list_once
from kueue_exporter.kube.informer.part_reader import PartReader
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.model.job import POD_GROUP, WORKLOAD
from kueue_exporter.model.settings import Settings
from kueue_exporter.one_job.plan import plan_for, wants_about
from kueue_exporter.present.queries import Target
from kueue_exporter.state.snapshot import declined_note
from kueue_exporter.state.stores import Stores

_MOST_UNREAD_TOLD = 5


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
    gpu_use: Readings | None = None,
) -> Look:
    """`kind` is the only kind of job that is asked about, if there is one."""

    async def read() -> Evaluator:
        async with Client(credentials) as client:
            return await read_cluster(client, settings, namespace, kind, question, gpu_use)

    evaluator = asyncio.run(read())
    stores, result = evaluator.stores, evaluator.result()
    workloads, needed = result.kueue.jobs, result.of_kind(kind or WORKLOAD).jobs
    if not needed.listed and needed.installed is not False:
        raise ExporterError(needed.problem or f"cannot list {needed.resource.kind}s")
    notes = []
    if workloads.installed is False:
        if not any(next(each.wanted()).installed for each in (stores.kai, stores.kaiwo) if each):
            raise ExporterError("this cluster does not serve Kueue's Workloads")
        notes.append("Kueue is not installed in this cluster.")
    unseen = [store for store in stores.wanted() if store.problem and not store.declined]
    notes += filter(None, [declined_note(stores.wanted())])
    if forbidden := [store.resource.plural for store in unseen if _was_forbidden(store)]:
        notes.append(f"Could not see {', '.join(forbidden)}: no permission. Trouble there is not shown.")
    notes += [f"Could not see {s.resource.plural}: {s.problem}" for s in unseen if not _was_forbidden(s)]
    unread = dict.fromkeys(result.snapshot.cluster.unwatched.problems.values())
    notes += [f"A cause may not be shown: {problem}." for problem in sorted(unread)[:_MOST_UNREAD_TOLD]]
    return Look(stores, result, notes + caveats(result, from_files=False))


async def read_cluster(
    client: Client,
    settings: Settings,
    namespace: str | None,
    kind: str | None,
    question: Question | None,
    gpu_use: Readings | None = None,
) -> Evaluator:
    async def read(settings: Settings, question: Question | None) -> tuple[Evaluator, bool]:
        evaluator = Evaluator(Stores(settings, kaiwo=kind is None and not question, kai=kind != WORKLOAD))
        evaluator.stores.gpu_use = gpu_use
        with _progress_bars() as show:
            if question is None:
                await list_once(client, evaluator.stores.wanted, show)
                return evaluator, True
            reader = PartReader(client, show)
            plan = plan_for(evaluator, reader, question.target, namespace, question.with_incidents)
            return evaluator, await reader.follow(plan)

    # A queue's order runs across namespaces, so the whole cluster is tried first.
    evaluator, sound = await read(settings, question)
    while (
        namespace
        and (narrowed := _within_permissions(settings, evaluator.stores, namespace, kind)) != settings
    ):
        settings = narrowed
        evaluator, sound = await read(settings, question)
    evaluator = evaluator if sound else (await read(settings, None))[0]
    if question:
        await fetch_once(client, evaluator, partial(wants_about, question.target, namespace))
    elif not (settings.checking or settings.planning):
        await fetch_once(client, evaluator, partial(wants_of, namespace=namespace))
    return evaluator


def _within_permissions(settings: Settings, stores: Stores, namespace: str, kind: str | None) -> Settings:
    refused = {store.resource.kind for store in stores.wanted() if _was_forbidden(store)}
    needed = {kind, WORKLOAD, "LocalQueue"} if stores.kueue.workloads.installed else {POD_GROUP}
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
