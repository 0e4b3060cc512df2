from collections import Counter

import pytest

from tests.support.kueue import KINDS, assert_true_to, load, pick, row_of, rows_of
from tests.support.programs import SECRET
from tests.support.replay import (
    KUEUE_RECORDINGS,
    events,
    load_json,
    scheduler_series,
    scrape_of,
    snapshot,
    truth,
)

CASES = [case for name in ("verdicts", "wordings", "incidents") for case in load_json(f"cases/{name}.json")]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case):
    assert pick(row_of(case["workload"]), case["expect"]) == case["expect"], case["about"]


def played(recording):
    exporter, cluster = load([], KINDS)
    for event in events(f"{recording}/events.jsonl"):
        cluster.apply(event["type"], event["object"])
    return exporter


def from_snapshot(recording):
    return load(snapshot(recording), installed=())[0]


@pytest.mark.parametrize("source", [from_snapshot, played])
@pytest.mark.parametrize("recording", KUEUE_RECORDINGS)
def test_every_recorded_workload_is_read_rightly(recording, source):
    exporter = source(recording)
    assert_true_to(rows_of(exporter), truth(recording))
    expected = Counter(
        (w["namespace"], w["code"], w["cause"] or "", w["attention"]) for w in truth(recording)
    )
    assert scrape_of(exporter).by("workloads", "namespace", "code", "cause", "attention") == expected
    assert exporter.stores.kueue.workloads.problems.count == 0


@pytest.mark.parametrize("recording", KUEUE_RECORDINGS)
def test_a_replica_that_starts_late_gives_the_same_gauges(recording):
    def gauges(exporter):
        return sorted(line for line in scheduler_series(exporter) if "_total" not in line)

    assert gauges(played(recording)) == gauges(from_snapshot(recording))


@pytest.mark.parametrize("recording", KUEUE_RECORDINGS)
def test_nothing_of_a_pod_template_is_kept(recording):
    assert SECRET in str(snapshot(recording))
    exporter = played(recording)
    kept = (
        repr(list(exporter.stores.kueue.workloads.records()))
        + str(rows_of(exporter))
        + scrape_of(exporter).text
    )
    for private in (SECRET, "HF_TOKEN", "registry.example"):
        assert private not in kept
