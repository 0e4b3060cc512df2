"""Series minute by minute, played through the rules by promtool."""

import json
import subprocess
from functools import reduce
from operator import add
from typing import NamedTuple

import yaml

from kueue_exporter.core.codes import ATTENTION_OF_CODE, attention_with
from tests.alerts.rule_files import RULE_FILES
from tests.support.programs import program
from tests.support.scrape import PREFIX

DAY = 24 * 60
WORKLOADS, LOCAL_QUEUES, CLUSTER_QUEUES, CHECKS = (
    f"{plural}.kueue.x-k8s.io" for plural in ("workloads", "localqueues", "clusterqueues", "admissionchecks")
)
LEASES = "leases.coordination.k8s.io"
KAIWO = "kaiwoqueueconfigs.kaiwo.silogen.ai"
LEASE_RENEWED = "controller_lease_renew_timestamp_seconds"


class Firing(NamedTuple):
    """An alert that fires in these minutes and no others."""

    labels: dict
    minutes: range | list


def firing(name, severity, minutes, /, **labels):
    return Firing({"alertname": name, "severity": severity, **labels}, minutes)


def selector(name, labels):
    pairs = ", ".join(f"{label}={json.dumps(value)}" for label, value in sorted(labels.items()) if value)
    return f"{name}{{{pairs}}}"


class Story:
    """What one replica exposes, or, after `+`, several. Times are in minutes."""

    def __init__(self, length, series=None, step=1):
        self.length = length
        self.step = step
        # (name, labels) to {minute: value}.
        self.series = series or {}

    @classmethod
    def healthy(cls, length, step=1):
        story = cls(length, step=step).put("up", 1, job="kueue-exporter")
        for resource in (WORKLOADS, LOCAL_QUEUES, CLUSTER_QUEUES, CHECKS, LEASES, KAIWO):
            story.put("source_up", 1, resource=resource)
        return story.put(LEASE_RENEWED, lambda minute: minute * 60 - 2)

    @property
    def always(self):
        return range(self.length)

    def put(self, metric, value, during=None, /, **labels):
        """`value` is a number, or a function of the minute. None takes the series away."""
        name = metric if metric == "up" or metric.startswith("kube_") else PREFIX + metric
        samples = self.series.setdefault((name, frozenset(labels.items())), {})
        for minute in self.always if during is None else during:
            samples[minute] = value(minute) if callable(value) else value
        return self

    def workloads(self, code, cause="", during=None, since=None, count=1, deadline=None, **labels):
        """A group. `since` is a minute or a function of one, and by default when the group appears."""
        during = self.always if during is None else during
        since = during[0] if since is None else since
        attention = str(attention_with(cause or None, ATTENTION_OF_CODE[code]))
        place = {"namespace": "ml", "local_queue": "main", "cluster_queue": "gpu", "phase": "pending"}
        labels = place | {"code": code, "cause": cause, "attention": attention} | labels
        self.put("workloads", count, during, **labels)
        if attention != "none":
            self.put(
                "workloads_oldest_since_timestamp_seconds",
                lambda minute: 60 * (since(minute) if callable(since) else since),
                during,
                **labels,
            )
        if deadline is not None:
            self.put("workloads_earliest_deadline_timestamp_seconds", 60 * deadline, during, **labels)
        return self

    def changed(self, change):
        """`change(name, labels, samples)` gives a series' new labels and samples."""
        series = {}
        for (name, labels), samples in self.series.items():
            new_labels, new_samples = change(name, dict(labels), dict(samples))
            series[name, frozenset(new_labels.items())] = new_samples
        return Story(self.length, series, self.step)

    def replica(self, pod, during=None, **target):
        """As scraped from one pod with honor_labels: its own labels win over the target's."""
        target = {"job": "kueue-exporter", "instance": f"{pod}:8080", "pod": pod, "namespace": "ops"} | target
        during = self.always if during is None else during
        return self.changed(
            lambda _, labels, samples: (target | labels, {m: v for m, v in samples.items() if m in during})
        )

    def restarted(self, *gaps, **target):
        """Nothing is scraped in each range of minutes, and a new pod answers after it."""
        starts, stops = [0, *(gap.stop for gap in gaps)], [*(gap.start for gap in gaps), self.length]
        lives = enumerate(map(range, starts, stops))
        return sum((self.replica(f"pod-{n}", life, **target) for n, life in lives), Story(self.length))

    def stale_from(self, lost):
        """A replica that loses every source, and goes on serving what it last knew."""

        def freeze(name, labels, samples):
            last = 0 if name.endswith("source_up") else samples.get(lost)
            return labels, samples | dict.fromkeys(range(lost, self.length), last)

        return self.changed(freeze)

    @classmethod
    def clusters(cls, **stories):
        """Each story as the one replica of a cluster of that name."""
        return reduce(add, (story.replica("a", cluster=name) for name, story in stories.items()))

    def __add__(self, other):
        return Story(self.length, self.series | other.series, self.step)

    def input_series(self, stale_markers):
        for (name, labels), samples in self.series.items():
            values = [samples.get(minute) for minute in self.always[:: self.step]]
            words = [
                repr(value) if value is not None else "stale" if stale_markers and before is not None else "_"
                for before, value in zip([None, *values], values, strict=False)
            ]
            yield {"series": selector(name, dict(labels)), "values": " ".join(words)}

    def assert_fires(
        self, folder, *expected, rules=RULE_FILES, only="", texts=(), stale_markers=True, evaluation=None
    ):
        """Exactly these alerts ever fire, of those that match `only`. `texts` are alert_rule_test entries."""
        fired = f'ALERTS{{alertstate="firing", {only}}}'
        every_time = f"(timestamp({fired}) / 60)[{self.length + 1}m:{self.step}m]"

        def check(function, of_minutes):
            samples = [
                {"labels": selector("", labels), "value": of_minutes(minutes)} for labels, minutes in expected
            ]
            expression = f"sum without (alertstate) ({function}({every_time}))"
            return {"expr": expression, "eval_time": f"{self.length - 1}m", "exp_samples": samples}

        test = {
            "interval": f"{self.step}m",
            "input_series": list(self.input_series(stale_markers)),
            "alert_rule_test": list(texts),
            "promql_expr_test": [
                check("min_over_time", min),
                check("max_over_time", max),
                check("count_over_time", len),
            ],
        }
        path = folder / "story.test.yaml"
        content = {
            "rule_files": list(map(str, rules)),
            "evaluation_interval": evaluation or f"{self.step}m",
            "tests": [test],
        }
        path.write_text(yaml.dump(content, Dumper=yaml.CSafeDumper))
        promtool("test", "rules", path)


def promtool(*arguments):
    result = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
