"""What the exporter itself serves for a set of objects."""

from kueue_exporter.exporter import Exporter
from kueue_exporter.schedulers.kai.scheduler import Kai
from kueue_exporter.schedulers.kaiwo.scheduler import Kaiwo
from kueue_exporter.schedulers.kueue.scheduler import Kueue
from tests.support.replay import feed


def exporter_of(objects, installed=()):
    kueue = Kueue()
    exporter = Exporter(kueue, Kaiwo(kueue.cluster_queues, kueue.local_queues), Kai())
    feed(exporter, objects, installed)
    return exporter
