"""No object ends a command, the daemon or a watch. MUTATION_SEEDS=500 searches further."""

import json
import os
from random import Random

import pytest
from click.testing import CliRunner

from kueue_exporter.cli.main import main
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.informer.memory import key_of, kind_of
from kueue_exporter.model.settings import Settings
from tests.support.mutations import Mutator
from tests.support.replay import events, feed, scrape_of, snapshot

SEEDS = range(int(os.environ.get("MUTATION_SEEDS", "4")))
SNAPSHOTS = ["kueue-v0.12.3", "kueue-v0.19.2", "ground-v0.19.2", "traps-v0.19.2"]
STREAMS = ["kai/events.jsonl.gz", "kaiwo/healthy.jsonl"]


def recorded(name):
    if name in SNAPSHOTS:
        return snapshot(name)
    objects = (event["object"] for event in events(name))
    return list({(kind_of(item), key_of(item)): item for item in objects}.values())


def explain(objects):
    arguments = ["explain", "-f", "-", "--all", "-A", "-o", "json"]
    saved = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    result = CliRunner().invoke(main, arguments, saved, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


@pytest.fixture(autouse=True)
def as_in_a_new_process(caplog):
    """A command sets the level."""
    caplog.set_level("WARNING", "kueue_exporter")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("recording", SNAPSHOTS + STREAMS)
def test_mutated_objects_are_explained_counted_and_forgotten_without_a_bug(recording, seed, caplog):
    objects, random = recorded(recording), Random(seed)
    mutator = Mutator(objects, random)
    # Some stay sound, so that the odd ones are reached through them.
    # A ConfigMap without Kueue's configuration is rightly reported as unreadable.
    odd = [
        item if item["kind"] == "ConfigMap" or random.random() < 0.5 else mutator.mutated(item)
        for item in objects
    ]

    exporter = Exporter(Settings())
    cluster = feed(exporter, objects)
    before = scrape_of(exporter)
    for item in random.sample(odd, len(odd)):
        cluster.apply("MODIFIED", item)
    during = scrape_of(exporter)
    for item in random.sample(odd, len(odd)):
        cluster.apply("DELETED", item)
    after = scrape_of(exporter)

    # The guards would hide a bug from all but the log and this counter.
    assert not caplog.text
    assert after.total("source_objects_skipped_total") == 0
    assert set(during.by("source_up", "resource").values()) == {1}
    for jobs in ("workloads", "kai_pod_groups"):
        assert (during.total(jobs), after.total(jobs)) == (before.total(jobs), 0)

    result = explain(odd)
    assert "bug in kueue-exporter" not in result.stdout
    assert "cannot be read" not in result.stderr
    answer = json.loads(result.stdout)
    assert {(row["namespace"], row["name"]) for row in answer["workloads"]} >= {
        key_of(item) for item in objects if item["kind"] == "Workload"
    }
