"""The schedulers that the program knows."""

from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.scheduler import Scheduler
from kueue_exporter.core.settings import Settings
from kueue_exporter.kube.namespaces import namespace_store
from kueue_exporter.schedulers.kai.scheduler import Kai
from kueue_exporter.schedulers.kaiwo.scheduler import Kaiwo
from kueue_exporter.schedulers.kueue.scheduler import Kueue


def make_exporter(settings: Settings, kaiwo: bool = True, kai: bool = True) -> Exporter:
    namespaces = namespace_store()
    kueue = Kueue(settings)
    schedulers: list[Scheduler] = [kueue]
    if kaiwo:
        schedulers.append(Kaiwo(kueue.queues.cluster, kueue.queues.local, namespaces))
    if kai:
        schedulers.append(Kai(settings, kueue.cluster))
    return Exporter(settings, *schedulers, namespaces=namespaces)
