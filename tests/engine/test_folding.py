"""The limit on every metric family."""

from collections import defaultdict

import pytest

from kueue_exporter.base.metrics import OTHER, Metric
from kueue_exporter.demo import kaiwo
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.metrics import family_limit
from kueue_exporter.present.metrics.scrape import BUILD_INFO, METRICS, Scraper
from tests.schedulers.kai import builders as kai
from tests.support import pods
from tests.support.kueue import (
    GPU,
    SHORT,
    T0,
    cluster_queue,
    kueue_object,
    local_queue,
    pending,
    resource_group,
    workload,
)
from tests.support.timed import namespace, timed

LIMIT = 100
SMALL = {"max_series": LIMIT, "max_groups": 1, "max_named_workloads": LIMIT}
WORDS = {"attention": "waiting", "trouble": "stuck"}


def families(collected):
    return {family.metric: dict(family.samples) for family in collected if family}


def limited(metric, samples, limit=None):
    found = families((limit or family_limit.FamilyLimit(Settings(**SMALL))).apply([metric.of(samples)]))
    return found[metric], found[family_limit.FOLDED]


def test_every_family_keeps_to_the_limit_and_to_its_sum_or_its_worst_value():
    tried = 0
    for metric in METRICS:
        if metric.name.endswith("_info") and metric is not BUILD_INFO:
            assert metric.combine is None, "a join on it must find one series"
        elif metric.labels and metric.name.endswith(("_timestamp_seconds", "_active", "trouble_seconds")):
            assert metric.combine is not sum or metric.name.startswith("source_"), metric.name
        names = set(metric.labels) - family_limit._NEVER_FOLDED
        if not names or metric.type == "histogram" or metric is family_limit.FOLDED:
            continue
        samples = [
            (tuple(f"{label}-{n}" if label in names else WORDS.get(label, "x") for label in metric.labels), n)
            for n in range(1, 4 * LIMIT)
        ]
        served, folded = limited(metric, samples)
        assert LIMIT * 0.9 <= len(served) <= LIMIT, metric.name
        assert folded == {(metric.name,): len(set(samples) - set(served.items()))}
        if metric.combine:
            assert metric.combine(served.values()) == metric.combine(value for _, value in samples)
        assert limited(metric, samples[:LIMIT]) == (dict(samples[:LIMIT]), {})
        assert limited(metric, samples[::-1])[0] == served, "replicas agree"
        tried += 1
    assert tried > 40


def team(n):
    quotas = resource_group(a100={GPU: 4, "cpu": 8, **{f"example.com/r{each}": 1 for each in range(4)}})
    broken = ("FlavorNotFound", "references missing ResourceFlavor(s): a100") if n == 149 else None
    config = kaiwo.objects(T0, 0)[0]
    return [
        namespace(f"ns-{n}", team=f"team-{n}"),
        cluster_queue(f"q-{n}", inactive=broken, resourceGroups=[quotas], queueingStrategy="StrictFIFO"),
        local_queue(namespace=f"ns-{n}", cluster_queue=f"q-{n}"),
        kueue_object("AdmissionCheck", f"check-{n}", {"controllerName": "example.com/check"}),
        workload("w", pending(SHORT), namespace=f"ns-{n}"),
        kai.queue(f"orphan-{n}", parent="gone"),
        kai.pod_group(kai.refusal(kai.NO_QUEUE), namespace=f"ns-{n}", queue=f"orphan-{n}"),
        kai.config(f"config-{n}"),
        config | {"metadata": {"name": f"config-{n}"}},
    ]


@pytest.fixture(scope="module")
def scrapes():
    """Of one cluster, without the limit and with it."""
    objects = [item for n in range(150) for item in team(n)]
    with timed(objects, [*pods.KINDS, *kai.INSTALLED], team_label="team", max_groups=1) as rig:
        rig.wait(600)
        whole = Scraper(rig.exporter).prepare()()
        served = family_limit.FamilyLimit(Settings(**SMALL)).apply(
            family for family in whole if family.metric is not family_limit.FOLDED
        )
        return [{m.name: s for m, s in families(each).items()} for each in (whole, served)]


def test_a_scrape_of_too_many_queues_keeps_each_resources_sum_and_says_what_it_folded(scrapes):
    def by_resource(samples):
        sums = defaultdict(float)
        for labels, value in samples.items():
            sums[labels[-1]] += value
        return sums

    whole, served = scrapes
    assert max(map(len, served.values())) <= LIMIT
    too_large = {name for name, samples in whole.items() if len(samples) > LIMIT}
    assert {name for (name,) in served["series_folded"]} == too_large
    assert {
        "local_queue_active",
        "kai_queue_problems",
        "kaiwo_queue_config_status",
        "trouble_seconds",
    } < too_large
    for name in ("cluster_queue_nominal_quota", "workloads_requests"):
        assert by_resource(served[name]) == by_resource(whole[name])


def test_a_broken_queue_keeps_its_name_among_too_many_sound_ones(scrapes):
    whole, served = scrapes
    assert served["cluster_queue_active"]["q-149", "FlavorNotFound"] == 0
    broken = {labels: age for labels, age in whole["trouble_seconds"].items() if labels[0] == "broken"}
    assert broken and broken.items() <= served["trouble_seconds"].items()


def test_a_flood_in_one_namespace_folds_only_its_own_series():
    metric = Metric("m", ("namespace", "local_queue"), "", combine=min)
    served, _ = limited(metric, [*((("flood", f"q{n}"), 0) for n in range(500)), (("victim", "main"), 1)])
    assert served["victim", "main"] == 1 and served["flood", OTHER] == 0


def test_a_folded_counter_never_falls_when_series_come_and_go():
    metric, limit = Metric("m_total", ("queue",), "", "counter"), family_limit.FamilyLimit(Settings(**SMALL))

    def other(numbers, value):
        return limited(metric, [((f"q{n:03}",), value) for n in numbers], limit)[0][OTHER,]

    assert other(range(200), 1) == 110
    assert other(range(50, 190), 1) == 110
    assert other(range(50, 190), 2) == 210
