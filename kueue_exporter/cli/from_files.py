"""One look at files, and the notes on what any one look could not see."""

from collections.abc import Sequence
from typing import NamedTuple

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.engine.once import Evaluator
from kueue_exporter.engine.result import Result
from kueue_exporter.gpu_use.readings import Readings
from kueue_exporter.kube.files import SavedObjects, read_files
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.model.settings import Settings
from kueue_exporter.state.stores import Stores
from kueue_exporter.what_if.unapplied import in_their_namespaces, refusals, with_missing_status


class Look(NamedTuple):
    stores: Stores
    result: Result
    notes: list[str]


def read_saved(paths: Sequence[str], settings: Settings, with_events: bool = False) -> SavedObjects:
    return read_files(paths, {(each.group, each.kind) for each in Stores(settings).resources}, with_events)


def at_files(
    paths: Sequence[str],
    settings: Settings,
    saved_at: float | None = None,
    saved: SavedObjects | None = None,
    namespace: str | None = None,
    gpu_use: Readings | None = None,
) -> Look:
    """`saved` is what the files hold, if they have been read already.

    `namespace` is for a LocalQueue that names none, as with `kubectl apply -n`.
    """
    stores, saved = Stores(settings), saved or read_saved(paths, settings)
    stores.gpu_use = gpu_use
    notes = [*saved.notes, *refusals(saved.objects)]
    objects = list(in_their_namespaces(saved.objects, [namespace] if namespace else settings.checking, notes))
    # A kind of which the files hold nothing is unknown, even where they hold an empty list of it.
    MemoryCluster(
        # The status of a queue that was never applied rests on the last two.
        lambda: [*stores.wanted(), stores.kueue.flavors, stores.kueue.topologies],
        [*objects, *saved.others],
        on_object=stores.cluster.unwatched.take,
    )
    for store in stores.wanted():
        # A file does not say when it was saved, so without that nothing in it can be called overdue.
        for health in store.health.values():
            health.last_contact = saved_at
    result = with_missing_status(Evaluator(stores, saved_at).result(), objects)
    if result.kueue.jobs.unreadable and not result.kueue.jobs.records():
        raise ExporterError(f"no Workload in {', '.join(paths)} can be read. {_unreadable(result)[0]}")
    if not any(scheduler.jobs.listed for scheduler in result.schedulers):
        notes.append(f"There are no Kueue Workloads in {', '.join(paths)}.")
    return Look(stores, result, notes + caveats(result, from_files=True))


def at_nothing(settings: Settings) -> Look:
    """For `plan` with no cluster."""
    stores = Stores(settings)
    MemoryCluster(stores.wanted)
    return Look(stores, Evaluator(stores).result(), [])


def caveats(result: Result, from_files: bool) -> list[str]:
    return [*result.kueue.caveats(from_files), *_unreadable(result)]


def _unreadable(result: Result) -> list[str]:
    return [
        f"Left out {source.resource.kind} {'/'.join(filter(None, key))}, which cannot be read: {problem}"
        for source in result.snapshot.sources
        for key, problem in source.unreadable.items()
    ]
