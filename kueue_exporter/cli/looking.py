"""One look at files, and the notes on what any one look could not see."""

from collections.abc import Sequence

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.cli.wiring import make_exporter
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.settings import Settings
from kueue_exporter.kube.files import read_files
from kueue_exporter.kube.informer.memory import MemoryCluster

Look = tuple[Exporter, list[str]]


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
    return exporter, notes + caveats(exporter, from_files=True)


def caveats(exporter: Exporter, from_files: bool) -> list[str]:
    return [note for each in exporter.schedulers for note in each.caveats(from_files)] + _unreadable(exporter)


def _unreadable(exporter: Exporter) -> list[str]:
    return [
        f"Left out {store.resource.kind} {'/'.join(filter(None, key))}, which cannot be read: {problem}"
        for store in exporter.stores()
        for key, problem in store.unreadable.items()
    ]
