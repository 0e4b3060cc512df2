import signal
import time

from kueue_exporter.demo.builders import NVIDIA
from kueue_exporter.demo.cluster import SETTINGS, DemoCluster
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.history.recorder import History
from kueue_exporter.present.metrics import family_limit
from kueue_exporter.present.metrics.gpu_readings import UNKNOWN_SINCE
from kueue_exporter.present.metrics.queues import COHORT_NOMINAL
from kueue_exporter.present.metrics.scrape import METRICS, Scraper
from kueue_exporter.present.rows import make_row
from tests.support.daemon import Daemon
from tests.support.programs import eventually
from tests.support.replay import scrape_of


def test_it_shows_every_metric_and_stays_the_same_size(monkeypatch):
    exporter, history = Exporter(SETTINGS), History()
    demo = DemoCluster(exporter.stores)
    sizes, shown, began = set(), set(), time.time()
    for tick in range(1, 130):
        # Ages from the first list are withheld for a minute.
        monkeypatch.setattr(time, "time", lambda now=began + tick: now)
        demo.advance_to(tick)
        exporter.evaluate()
        families = Scraper(exporter, history).prepare()()
        shown |= {family.metric for family in families if family.samples}
        sizes.add(len(exporter.result.kueue.jobs.records()))
    # It is too small to be folded, its Cohort has no quota of its own, and its GPU use is known.
    assert shown | {family_limit.FOLDED, COHORT_NOMINAL, UNKNOWN_SINCE} == set(METRICS)
    assert len(sizes) == 1
    assert scrape_of(exporter).total("source_objects_skipped_total") == 0


def test_the_command_serves_a_changing_cluster_with_ages_from_now(tmp_path):
    with Daemon(tmp_path, "demo") as demo:
        scrape = demo.scrape()
        assert all(scrape.by("workloads_by_attention", "attention").values())
        ages = [
            time.time() - sample.value for sample in scrape.series("workloads_oldest_since_timestamp_seconds")
        ]
        assert min(ages) >= 0 and max(ages) < 3 * 86400
        eventually(lambda: demo.scrape().total("workload_transitions_total") > 0, interval=0.5)
        demo.process.send_signal(signal.SIGTERM)
        assert demo.process.wait(30) == 0


def test_a_job_with_a_variant_holds_its_quota_once_and_no_time_to_come_is_past():
    exporter = Exporter(SETTINGS)
    DemoCluster(exporter.stores)
    result = exporter.evaluate()
    kueue = result.kueue
    jobs = {job.owner_name: job for job in kueue.jobs.records()}
    held = [(job.owner_name, dict(job.requests)[NVIDIA]) for job in kueue.usage.holding("vision")]
    assert sorted(held) == [("segmentation", 20_000), ("tracking", 4000)]
    assert kueue.queues.cluster.get("vision").reservations[0].total == 24_000
    assert "Its grace period ended at" in make_row(result, jobs["old-sweep"]).advice


def test_it_has_jobs_that_failed_in_different_ways_and_one_bad_node():
    exporter = Exporter(SETTINGS)
    DemoCluster(exporter.stores)
    result = exporter.evaluate()
    failures = {each.job.owner_name: each.failure for each in result.ended if each.failure}
    assert [failures[name].reason for name in ("augment", "lora", "distill", "rerank", "probe-1")] == [
        *("out_of_memory", "exit_code", "node_lost", "drained", "device_unhealthy")
    ]
    assert {name: (list(node.faults), len(node.losses)) for name, node in result.bad_nodes.items()} == {
        "a100-10": (["rejects_pods", "devices_lost"], 3)
    }
