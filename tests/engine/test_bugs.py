"""A bug that one object meets costs only that object. Nothing but a stub makes a bug on demand."""

import pkgutil

import pytest

from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.model.findings import UNEXPLAINED, Root, Subject
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.rows import full_row
from tests.alerts import states
from tests.support import pods
from tests.support.kueue import KINDS, T0, cluster_queue, local_queue, workload
from tests.support.replay import feed, incidents_of, scrape_of
from tests.support.timed import timed

KUEUE = "kueue_exporter.schedulers.kueue"
QUEUES = [cluster_queue("gpu"), local_queue("gpu", "ml", "gpu")]


def too_big(name):
    conditions, parts = states.too_big(0)
    return workload(name, *conditions, namespace="ml", queue="gpu", **parts)


def bug(*_):
    raise KeyError("a bug")


@pytest.fixture
def bug_in(monkeypatch, caplog):
    """Makes a function raise for the object that is named odd."""
    caplog.set_level("WARNING", "kueue_exporter")

    def plant(path):
        sound = pkgutil.resolve_name(path)

        def buggy(*arguments):
            odd = any(getattr(getattr(each, "metadata", each), "name", "") == "odd" for each in arguments)
            return (bug if odd else sound)(*arguments)

        monkeypatch.setattr(path, buggy)

    return plant


def started(*objects):
    exporter = Exporter(Settings())
    return exporter, feed(exporter, [*QUEUES, too_big("sound"), *objects], KINDS)


def look(exporter, caplog, culprit="odd"):
    """The rows by name, once the scrape and the log have shown one bug and no outage."""
    for _ in range(2):
        incidents_of(exporter)
        result = exporter.result
        rows = [full_row(result, job, with_holders=True) for job in result.kueue.in_namespace(None)]
        scrape = scrape_of(exporter)
    assert set(scrape.by("source_up", "resource").values()) == {1}
    assert scrape.total("source_objects_skipped_total") == 1
    assert scrape.total("workloads") == len(rows)
    assert [record.msg["name"] for record in caplog.records] == [culprit]
    return {row.name: row for row in rows}


def codes(rows):
    return {name: row.code for name, row in rows.items()}


def test_one_that_cannot_be_read_is_left_out(bug_in, caplog):
    bug_in(f"{KUEUE}.sources.read_workload")
    assert look(started(too_big("odd"))[0], caplog).keys() == {"sound"}


def test_one_that_cannot_be_judged_is_unrecognized_until_it_can(bug_in, caplog, monkeypatch):
    exporter, _ = started(too_big("odd"))
    bug_in(f"{KUEUE}.queues.first_verdict.cause_of")
    rows = look(exporter, caplog)
    assert codes(rows) == {"odd": "unrecognized", "sound": "exceeds_quota"}
    assert (rows["odd"].summary, rows["odd"].trouble) == (UNEXPLAINED.summary, "stuck")
    monkeypatch.undo()
    assert set(codes(look(exporter, caplog)).values()) == {"exceeds_quota"}


def test_one_in_a_queue_costs_only_the_workloads_in_it(bug_in, caplog):
    bug_in(f"{KUEUE}.queues.routes.ceilings_of")
    queue = cluster_queue("odd"), local_queue("side", "ml", "odd")
    rows = look(started(*queue, workload("inside", queue="side"))[0], caplog, "inside")
    assert codes(rows) == {"inside": "unrecognized", "sound": "exceeds_quota"}


def test_one_in_the_words_for_a_queue_leaves_the_incidents_of_other_queues(bug_in, caplog):
    bug_in(f"{KUEUE}.words.findings._inactive")
    exporter, _ = started(
        *(cluster_queue(name, inactive=("FlavorNotFound", "")) for name in ("odd", "other"))
    )
    look(exporter, caplog)
    assert {each.subject.name for each in incidents_of(exporter).worst} == {"other", "sound"}


def test_an_incident_that_cannot_be_put_in_words_stays(monkeypatch, caplog):
    def root_of_job(_, job, trouble):
        return Root(trouble, Subject("Node", None, "odd"), bug)

    monkeypatch.setattr(f"{KUEUE}.result.KueueResult.root_of_job", root_of_job)
    stuck = [pods.admitted_job(), pods.pod("train-0", pods.waiting("ImagePullBackOff"), "node")]
    with timed([local_queue(), cluster_queue(), pods.node("node"), *stuck], pods.KINDS, T0 + 3600) as rig:
        look(rig.exporter, caplog)
        [incident] = incidents_of(rig.exporter).worst
    assert (incident.subject.name, incident.summary, incident.affected) == ("odd", UNEXPLAINED.summary, 1)


def test_one_in_a_metric_leaves_the_rest_of_the_scrape_and_does_not_look_like_health(monkeypatch, caplog):
    monkeypatch.setattr("kueue_exporter.present.metrics.queues.collect_queues", bug)
    exporter, _ = started()
    _, scrape = scrape_of(exporter), scrape_of(exporter)
    assert (scrape.total("workloads"), scrape.total("trouble_workloads")) == (1, 1)
    assert scrape.value("source_up", resource="clusterqueues.kueue.x-k8s.io") == 0
    assert (scrape.total("source_objects_skipped_total"), len(caplog.records)) == (1, 1)


def test_one_whose_deletion_fails_is_gone_all_the_same(bug_in, caplog):
    exporter, cluster = started(too_big("odd"))
    bug_in(f"{KUEUE}.transitions.TransitionLog.note")
    cluster.apply("DELETED", too_big("odd"))
    assert look(exporter, caplog).keys() == {"sound"}
    assert exporter.result.kueue.jobs.complete


@pytest.mark.parametrize(
    ("path", "explained"),
    [
        (f"{KUEUE}.result.KueueResult.explain", False),
        (f"{KUEUE}.result.KueueResult.outlook", True),
        ("kueue_exporter.engine.troubles._clocks", True),
    ],
)
def test_one_that_cannot_be_described_stays(path, explained, bug_in, caplog):
    bug_in(path)
    rows = look(started(too_big("odd"))[0], caplog)
    assert (UNEXPLAINED.summary in rows["sound"].summary, rows["sound"].trouble) == (False, "need_action")
    assert (UNEXPLAINED.summary not in rows["odd"].summary) == explained
