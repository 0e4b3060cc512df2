"""What the exporter itself serves for a set of objects."""

from kueue_exporter.cli.wiring import make_exporter
from kueue_exporter.core.settings import Settings
from tests.support.replay import feed


def exporter_of(objects, installed=()):
    exporter = make_exporter(Settings())
    feed(exporter, objects, installed)
    return exporter
