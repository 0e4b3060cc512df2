"""One look at a cluster or at files, with notes on what could not be seen."""

import asyncio
import dataclasses
import sys
from collections.abc import Sequence

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskID

from kueue_exporter.base.codes import Code
from kueue_exporter.base.errors import ExporterError
from kueue_exporter.cli.wiring import make_exporter
from kueue_exporter.exporter import Exporter
from kueue_exporter.kube.auth.credentials import Credentials
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.failures import Reason
from kueue_exporter.kube.files import read_files
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.kube.informer.snapshot import list_once
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.schedulers.kueue.causes import Cause
from kueue_exporter.schedulers.kueue.groups import GroupKey
from kueue_exporter.schedulers.kueue.scheduler import Kueue
from kueue_exporter.schedulers.kueue.state import Settings

Look = tuple[Exporter, list[str]]


def at_files(paths: Sequence[str], settings: Settings) -> Look:
    exporter = make_exporter(settings)
    kinds = {(resource.group, resource.kind) for each in exporter.schedulers for resource in each.resources}
    saved = read_files(paths, kinds)
    # A kind of which the files hold nothing is unknown, even where they hold an empty list of it.
    MemoryCluster(exporter.stores, saved.objects)
    kueue, notes = exporter.kueue, list(saved.notes)
    for store in exporter.stores():
        # A file does not say when it was saved, so nothing in it can be called overdue.
        for health in store.health.values():
            health.last_contact = None
    if kueue.workloads.unreadable and next(kueue.workloads.records(), None) is None:
        raise ExporterError(f"no Workload in {', '.join(paths)} can be read. {_unreadable(exporter)[0]}")
    if not kueue.workloads.listed:
        notes.append(f"There are no Kueue Workloads in {', '.join(paths)}.")
    elif not (kueue.local_queues.listed and kueue.cluster_queues.listed):
        notes.append("Without both LocalQueues and ClusterQueues, causes that lie in a queue cannot be told.")
    if any(_rests_on_absence(kueue, key) for key, _ in kueue.view().groups()):
        notes.append(
            "Some causes rest on the files holding every queue and Cohort. If they do not, ask the cluster."
        )
    return exporter, notes + _unreadable(exporter)


def _rests_on_absence(kueue: Kueue, key: GroupKey) -> bool:
    queue = kueue.cluster_queues.get(key.cluster_queue)
    # Where Kueue itself says that the request is too large, nothing rests on the files.
    unconfirmed = key.cause is Cause.REQUEST_EXCEEDS_CAPACITY and key.code is not Code.EXCEEDS_QUOTA
    gone = key.cause in (Cause.LOCAL_QUEUE_DELETED, Cause.CLUSTER_QUEUE_DELETED)
    return gone or bool(unconfirmed and queue and queue.cohort)


def at_cluster(
    credentials: Credentials, settings: Settings, namespace: str | None, with_others: bool
) -> Look:
    """`with_others` adds Kaiwo and KAI."""
    exporter = asyncio.run(_list(credentials, settings, namespace, with_others))
    workloads = exporter.kueue.workloads
    if not workloads.listed and workloads.installed is not False:
        raise ExporterError(workloads.problem or "cannot list Workloads")
    notes = []
    if workloads.installed is False:
        if not exporter.findings():
            raise ExporterError("this cluster does not serve Kueue's Workloads")
        notes.append("Kueue is not installed in this cluster.")
    elif workloads.scope.namespaces:
        notes.append("Could not see other namespaces, so places in a queue's line are not known.")
    unseen = [store for store in exporter.stores() if store.problem]
    if forbidden := [store.resource.plural for store in unseen if _was_forbidden(store)]:
        notes.append(f"Could not see {', '.join(forbidden)}: no permission. Trouble there is not shown.")
    notes += [f"Could not see {s.resource.plural}: {s.problem}" for s in unseen if not _was_forbidden(s)]
    return exporter, notes + _unreadable(exporter)


async def _list(
    credentials: Credentials, settings: Settings, namespace: str | None, others: bool
) -> Exporter:
    async with Client(credentials) as client:
        # A queue's line runs across namespaces, so the whole cluster is tried first.
        exporter = await _list_with_progress(client, make_exporter(settings, others, others))
        if namespace and (
            _was_forbidden(exporter.kueue.workloads) or _was_forbidden(exporter.kueue.local_queues)
        ):
            narrowed = dataclasses.replace(settings, namespaces=(namespace,))
            exporter = await _list_with_progress(client, make_exporter(narrowed, others, others))
    return exporter


async def _list_with_progress(client: Client, exporter: Exporter) -> Exporter:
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
        await list_once(client, exporter.stores, show)
    finally:
        if bars:
            display.stop()
    return exporter


def _was_forbidden(store: AnyStore) -> bool:
    return store.counts.errors[Reason.FORBIDDEN] > 0


def _unreadable(exporter: Exporter) -> list[str]:
    return [
        f"Left out {store.resource.kind} {'/'.join(filter(None, key))}, which cannot be read: {problem}"
        for store in exporter.stores()
        for key, problem in store.unreadable.items()
    ]
