"""Counting PodGroups, within a bound."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.informer.store import Listing
from kueue_exporter.model.settings import Settings
from tests.schedulers.kai.builders import (
    GPU,
    NO_QUEUE,
    kai_series,
    pod_group,
    pod_group_rows,
    refusal,
    started_kai,
)
from tests.support.replay import scrape_of

COUNT, OLDEST = "kai_pod_groups", "kai_pod_groups_oldest_since_timestamp_seconds"


def flood(namespace, queues):
    return [
        pod_group(refusal(NO_QUEUE), name=f"pg-{n}", namespace=namespace, queue=f"q-{n}", created=100 + n)
        for n in range(queues)
    ]


def test_counts_and_ages_follow_changes():
    exporter, cluster = started_kai(pod_group(name="old", created=100), pod_group(name="new", created=200))
    assert scrape_of(exporter).by(OLDEST, "namespace", "queue", "code", "attention") == {
        ("team", "team", "no_decision", "waiting"): 100
    }
    cluster.apply("MODIFIED", pod_group(name="old", allocated={GPU: "1"}))
    assert scrape_of(exporter).by(COUNT, "code") == {"admitted": 1, "no_decision": 1}
    assert scrape_of(exporter).by(OLDEST, "code") == {"no_decision": 200}
    cluster.apply("DELETED", pod_group(name="new"))
    assert scrape_of(exporter).by(COUNT, "code") == {"admitted": 1}


def test_only_the_chosen_namespaces_are_counted():
    exporter, _ = started_kai(pod_group(namespace="a"), pod_group(namespace="b"), namespaces=("b",))
    assert scrape_of(exporter).by(COUNT, "namespace") == {"b": 1}


def test_a_flood_of_queue_names_folds_only_its_own_namespace():
    exporter, _ = started_kai(*flood("noisy", 50), *flood("quiet", 2), max_groups=10)
    scrape = scrape_of(exporter)
    assert scrape.by(COUNT, "namespace", "queue") == {
        ("noisy", "__other__"): 50,
        ("quiet", "q-0"): 1,
        ("quiet", "q-1"): 1,
    }
    assert (scrape.value(OLDEST, namespace="noisy"), scrape.value("kai_series_folded")) == (100, 50)


def test_nothing_is_folded_at_the_limit():
    scrape = scrape_of(started_kai(*flood("noisy", 10), max_groups=10)[0])
    assert (len(scrape.series(COUNT)), scrape.value("kai_series_folded")) == (10, 0)


def test_a_long_queue_name_is_cut():
    [queue] = scrape_of(started_kai(pod_group(queue="q" * 9000))[0]).by(COUNT, "queue")
    assert len(queue) == 253


def test_half_of_a_first_list_does_not_show():
    exporter = Exporter(Settings())
    store, listing = exporter.stores.kai.pod_groups, Listing("")
    raw = '{"metadata": {"namespace": "team", "name": "pg-%d"}}'
    store.stage(listing, (store.decoder.object((raw % n).encode()) for n in range(1500)))
    steps = store.commit(listing)
    next(steps)
    assert kai_series(exporter) == []
    list(steps)
    assert scrape_of(exporter).total(COUNT) == 1500


def test_a_pod_group_has_a_row_that_quotes_kai_briefly():
    wordy = pod_group(refusal({"reason": "New", "message": "x" * 9000}), name="odd")
    exporter, _ = started_kai(pod_group(refusal(NO_QUEUE), name="lost"), pod_group(name="waits"), wordy)
    rows = pod_group_rows(exporter)
    lost = rows["team", "lost"]
    assert (lost["kind"], lost["cluster_queue"], lost["trouble"]) == (
        "PodGroup",
        "team",
        "kai_pod_groups_stuck",
    )
    assert lost["summary"].endswith("KAI says: Queue 'team' does not exist")
    assert lost["commands"] == ("kubectl -n team describe podgroups.scheduling.run.ai lost",)
    assert rows["team", "waits"]["trouble"] == "kai_pod_groups_waiting_long"
    assert len(rows["team", "odd"]["summary"]) < 600


STATES = {
    "admitted": lambda **fields: pod_group(allocated={GPU: "1"}, **fields),
    "no_decision": pod_group,
    "cluster_queue_missing": lambda **fields: pod_group(refusal(NO_QUEUE), **fields),
}
FIELDS = st.fixed_dictionaries(
    {
        "namespace": st.sampled_from("ab"),
        "name": st.sampled_from("uvwxyz"),
        "queue": st.sampled_from(["p", "q", "r", "__other__"]),
        "created": st.integers(1, 4),
    }
)


@given(st.lists(st.tuples(st.sampled_from([*STATES, None]), FIELDS), max_size=30), st.integers(1, 12))
def test_sums_and_ages_stay_exact_through_any_changes_under_any_limit(changes, limit):
    exporter, cluster = started_kai(max_groups=limit)
    present = {}
    for code, fields in changes:
        cluster.apply("MODIFIED" if code else "DELETED", STATES[code or "admitted"](**fields))
        present[fields["namespace"], fields["name"]] = code, fields["created"]
    groups = [((namespace, code), created) for (namespace, _), (code, created) in present.items() if code]
    counts = Counter(key for key, _ in groups)

    scrape = scrape_of(exporter)
    assert scrape.by(COUNT, "namespace", "code") == counts
    assert len(scrape.by(COUNT, "namespace", "queue", "code")) == len(scrape.series(COUNT))
    assert len(scrape.series(COUNT)) <= max(limit, len(counts))
    for namespace, code in counts:
        ages = [sample.value for sample in scrape.series(OLDEST, namespace=namespace, code=code)]
        waits = [created for key, created in groups if key == (namespace, code) and code != "admitted"]
        assert min(ages, default=None) == min(waits, default=None)
