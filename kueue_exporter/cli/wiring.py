"""The schedulers that the program knows."""

from collections.abc import Callable, Sequence

from kueue_exporter.base.times import Clock
from kueue_exporter.core.checks import CheckedJob, UnjudgedJob
from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.scheduler import Scheduler
from kueue_exporter.core.settings import Settings
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.kube.namespaces import namespace_store
from kueue_exporter.schedulers.kai.scheduler import Kai
from kueue_exporter.schedulers.kaiwo.scheduler import Kaiwo
from kueue_exporter.schedulers.kueue.check.files import read_manifests as read_manifests
from kueue_exporter.schedulers.kueue.check.manifests import Manifest as Manifest
from kueue_exporter.schedulers.kueue.check.releases import check_jobs
from kueue_exporter.schedulers.kueue.check.sources import CheckingKueue
from kueue_exporter.schedulers.kueue.cohort_watch import CohortWatch as CohortWatch
from kueue_exporter.schedulers.kueue.one_job import OneJob as OneJob
from kueue_exporter.schedulers.kueue.one_job import what_may_hide as what_may_hide
from kueue_exporter.schedulers.kueue.scheduler import Kueue


def make_exporter(settings: Settings, kaiwo: bool = True, kai: bool = True) -> Exporter:
    namespaces = namespace_store()
    kueue = CheckingKueue(settings) if settings.checking else Kueue(settings)
    schedulers: list[Scheduler] = [kueue]
    if kaiwo:
        schedulers.append(Kaiwo(kueue.queues.cluster, kueue.queues.local, namespaces))
    if kai:
        schedulers.append(Kai(settings, kueue.cluster, kueue.workloads))
    return Exporter(settings, *schedulers, namespaces=namespaces)


def kueue_of(exporter: Exporter) -> Kueue:
    [kueue] = (each for each in exporter.schedulers if isinstance(each, Kueue))
    return kueue


def check_manifests(
    exporter: Exporter, manifests: Sequence[Manifest], namespace: str, from_files: bool
) -> list[CheckedJob | UnjudgedJob]:
    """The exporter must have been made with `Settings.checking`."""
    [kueue] = (each for each in exporter.schedulers if isinstance(each, CheckingKueue))
    return check_jobs(kueue, manifests, namespace, Clock.now(), from_files)


def prepare_check(
    exporter: Exporter, namespaces: tuple[str, ...]
) -> tuple[Sequence[AnyStore], Callable[[Sequence[Manifest], str], list[CheckedJob | UnjudgedJob]]]:
    """For an exporter that is serving: the stores to list first, and then the check."""
    kueue = CheckingKueue.beside(kueue_of(exporter), namespaces)
    return kueue.own_stores, lambda jobs, namespace: check_jobs(kueue, jobs, namespace, Clock.now(), False)
