"""The schedulers that the program knows."""

from kueue_exporter.exporter import Exporter
from kueue_exporter.scheduler import Scheduler
from kueue_exporter.schedulers.kai.scheduler import Kai
from kueue_exporter.schedulers.kaiwo.scheduler import Kaiwo
from kueue_exporter.schedulers.kueue.scheduler import Kueue
from kueue_exporter.schedulers.kueue.state import Settings


def make_exporter(settings: Settings, kaiwo: bool = True, kai: bool = True) -> Exporter:
    kueue = Kueue(settings)
    others: list[Scheduler] = []
    if kaiwo:
        others.append(Kaiwo(kueue.cluster_queues, kueue.local_queues))
    if kai:
        others.append(Kai(settings.namespaces, settings.max_groups))
    return Exporter(kueue, *others)
