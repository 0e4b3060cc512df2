import time

import pytest

from kueue_exporter.demo import kai
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.search import Words, search_jobs
from tests.support import pods
from tests.support.kueue import SHORT, admitted, owned_by, pending, workload

OBJECTS = [
    workload("job-train-1a2b3", *admitted(), metadata=owned_by("train")),
    workload("job-retrain-9f8e7", pending(SHORT), namespace="web", metadata=owned_by("retrain")),
    pods.pod("train-x7k2p", pods.running(), "node-1", metadata={"annotations": {}}),
    *(item for item in kai.objects(int(time.time()), 0) if "asr" in item["metadata"]["name"]),
]
TRAIN, RETRAIN = "job-train-1a2b3", "job-retrain-9f8e7"


def search(text, namespaces=None, limit=10):
    exporter = Exporter(Settings())
    MemoryCluster(exporter.stores.wanted, OBJECTS)
    result = exporter.evaluate()
    matches = search_jobs(result.schedulers, result.snapshot.sources, Words.parse(text), namespaces, limit)
    return [job.name for _, job in matches.best], matches.total


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TRAIN, [TRAIN]),
        ("rain", [RETRAIN, TRAIN]),
        ("job/train", [TRAIN, RETRAIN]),
        (" Job.batch / Train", [TRAIN, RETRAIN]),
        ("ml/train", [TRAIN]),
        ("web/job/retrain", [RETRAIN]),
        (f"workload.kueue.x-k8s.io/{TRAIN}", [TRAIN]),
        ("pod/train-x7k2p", [TRAIN]),
        (f"wl/{TRAIN}", [TRAIN]),
        ("web", [RETRAIN]),
        ("asr", ["pg-asr-large"]),
        ("podgroup/pg-asr-large", ["pg-asr-large"]),
        ("deployment/train", []),
        ("a/b/c/d/e", []),
    ],
)
def test_any_form_of_a_name_or_a_part_of_one_is_found(text, expected):
    assert search(text) == (expected, len(expected))


def test_only_the_given_namespaces_are_searched_and_all_matches_are_counted():
    assert search("job/train", {"web"}) == ([RETRAIN], 1)
    assert search("rain", limit=1) == ([RETRAIN], 2)
