from kueue_exporter.demo.kaiwo import objects
from kueue_exporter.present.metrics.kaiwo import METRICS
from tests.schedulers.kaiwo.builders import Rig, child

STARTED = 1_800_000_000
TEAMS = ["research", "vision", "inference", "pretraining", "batch"]


def demo():
    queues = [
        child(kind, team, ns) for team in TEAMS for kind, ns in [("ClusterQueue", ""), ("LocalQueue", team)]
    ]
    return Rig([*queues, *objects(STARTED, 0)])


def test_it_opens_on_a_failure_that_is_explained():
    rig = demo()
    assert [metric.name for metric in METRICS if not rig.scrape().series(metric.name)] == []
    assert (rig.status(), rig.since()) == ("FAILED", STARTED - 180)
    assert (rig.missing(), rig.problems()) == ({"LocalQueue": 1}, {"namespace_missing": 1})


def test_it_keeps_failing_and_recovering():
    rig = demo()
    for tick in range(1, 241):
        rig.put(objects(STARTED, tick)[0])
        assert rig.since() <= STARTED + 5 * tick
    assert rig.failures() == 6
