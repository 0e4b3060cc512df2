"""A rule that names something which does not exist is silent for ever, and nothing else would tell."""

import re
from collections import defaultdict

import pytest

from kueue_exporter.demo import kai, kaiwo
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.model.codes import Attention, Trouble
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.metrics.scrape import METRICS
from tests.alerts.rule_files import alerts, with_duration, write_changed
from tests.support.daemon import Daemon
from tests.support.programs import eventually
from tests.support.prometheus import Prometheus, scrape_job
from tests.support.replay import feed, scrape_of, snapshot
from tests.support.scrape import PREFIX

TARGET_LABELS = {"cluster", "instance", "pod", "job", "exported_namespace"}
SELECTOR = re.compile(r"(kueue_exporter[_:][\w:]+)(?:\{([^}]*)\})?")
MATCHER = re.compile(r"""(\w+)(=~|!~|!=|=)(?:["']([^"']*)["']|%q)""")
LABEL_LIST = re.compile(r"\b(?:by|on|ignoring) \(([^)]*)\)|\.[lL]abels\.(\w+)|\$labels\.(\w+)| \.([a-z]\w+)")


class Vocabulary:
    def __init__(self):
        everything = Exporter(Settings())
        feed(everything, [*snapshot("kueue-v0.19.2"), *kaiwo.objects(10**9, 0), *kai.objects(10**9, 0)])
        self.labels = {PREFIX + metric.name: {*metric.labels, *TARGET_LABELS} for metric in METRICS}
        self.any_label = set().union(*self.labels.values())

        self.values = defaultdict(set, trouble=set(Trouble), attention=set(Attention))
        for sample in scrape_of(everything).samples:
            for label, value in sample.labels.items():
                self.values[label].add(value)
        self.values["resource"].update(store.resource.name for store in everything.stores.wanted())

    def unknown(self, text):
        for metric, matchers in SELECTOR.findall(text):
            if metric not in self.labels:
                yield metric
                continue
            yield from (
                label for label, _, _ in MATCHER.findall(matchers) if label not in self.labels[metric]
            )
        for label, operator, value in MATCHER.findall(text):
            if value and label != "job":
                for pattern in alternatives(value) if "~" in operator else [re.escape(value)]:
                    if not any(re.fullmatch(pattern, known) for known in self.values[label]):
                        yield pattern
        for found in LABEL_LIST.findall(text):
            yield from set(re.findall(r"\w+", " ".join(found))) - self.any_label


def alternatives(pattern):
    """`(a|b).c|d` as `a.c`, `b.c` and `d`, so that each must match something."""
    if group := re.search(r"\(([^)]*)\)", pattern):
        choices = group[1].split("|")
        return {each for choice in choices for each in alternatives(pattern.replace(group[0], choice, 1))}
    return set(pattern.split("|"))


@pytest.fixture(scope="module")
def vocabulary():
    return Vocabulary()


def test_every_metric_label_and_value_exists(vocabulary):
    texts = [text for rule in alerts() for text in (rule["expr"], *rule.get("annotations", {}).values())]
    assert [name for text in texts for name in vocabulary.unknown(text)] == []


def test_a_misspelling_would_be_found(vocabulary):
    text = """sum by (namspace) (kueue_exporter_workload + kueue_exporter:no:such
        + kueue_exporter_source_up{code="admitted", resource=~"(workloads|localqueue).kueue.x-k8s.io"})"""
    misspelt = {
        "namspace",
        "kueue_exporter_workload",
        "kueue_exporter:no:such",
        "code",
        "localqueue.kueue.x-k8s.io",
    }
    assert set(vocabulary.unknown(text)) == misspelt


def test_every_rule_runs_in_the_oldest_supported_prometheus(tmp_path):
    def without_waiting(rule):
        # A new exporter withholds the ages of old troubles for a minute, but not their counts.
        return with_duration(rule | {"expr": rule["expr"].replace("trouble_seconds", "trouble_workloads")}, 0)

    at_once = write_changed(tmp_path, without_waiting)
    with (
        Daemon(tmp_path, "demo") as demo,
        Prometheus(tmp_path, scrape_job(demo.address), rule_files=[str(at_once)]) as prometheus,
    ):

        def loaded():
            return [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]

        def firing():
            return {rule["name"] for rule in loaded() if rule.get("state") == "firing"}

        eventually(lambda: firing() >= {"KueueQueueBlocked", "KueueWorkloadsStuck", "KaiPodGroupsStuck"}, 60)
        eventually(lambda: all(rule["health"] != "unknown" for rule in loaded()))
        assert len(loaded()) == len(alerts())
        assert [rule["name"] for rule in loaded() if rule["health"] != "ok"] == []
        descriptions = [alert["annotations"]["description"] for alert in prometheus.api("alerts")["alerts"]]
        assert [text for text in descriptions if "<" in text] == []
