"""The schedulers that the program knows."""

from kueue_exporter.core.exporter import Exporter
from kueue_exporter.core.scheduler import Scheduler
from kueue_exporter.core.settings import Settings
from kueue_exporter.schedulers.kai.scheduler import Kai
from kueue_exporter.schedulers.kaiwo.scheduler import Kaiwo
from kueue_exporter.schedulers.kueue.scheduler import Kueue


def make_exporter(settings: Settings, kaiwo: bool = True, kai: bool = True) -> Exporter:
    kueue = Kueue(settings)
    schedulers: list[Scheduler] = [kueue]
    if kaiwo:
        schedulers.append(Kaiwo(kueue.queues.cluster, kueue.queues.local))
    if kai:
        schedulers.append(Kai(settings, kueue.cluster))
    return Exporter(settings, *schedulers)
