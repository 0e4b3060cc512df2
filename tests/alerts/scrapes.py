"""What Prometheus has scraped, minute by minute, played through the rules by promtool.

Each scrape comes half a minute before the evaluation of the same minute. So no sample lies on the edge of a
range, where Prometheus 2 and 3 differ, and `[3m]` bridges two missed scrapes.
"""

import json
import subprocess
from typing import NamedTuple

import yaml

from tests.alerts.rule_files import RULE_FILES, first_steps
from tests.support.programs import program

# promtool's clock at the scrape of minute 0.
FIRST_SCRAPE = 30


class Firing(NamedTuple):
    """An alert that fires in these minutes and no others."""

    labels: dict
    minutes: range | list
    # Its summary, and its description up to the first steps, in the first of them.
    text: tuple[str, str] | None = None


def firing(name, severity, minutes, /, **labels):
    return Firing({"alertname": name, "severity": severity, **labels}, minutes)


def selector(name, labels):
    pairs = ", ".join(f"{label}={json.dumps(value)}" for label, value in sorted(labels.items()) if value)
    return f"{name}{{{pairs}}}"


class Scrapes:
    """Of one replica or, after `+`, of several."""

    def __init__(self, length, series=None):
        self.length = length
        # (name, labels) to {minute: value}.
        self.series = series or {}

    def put(self, name, value, during=None, /, **labels):
        samples = self.series.setdefault((name, frozenset(labels.items())), {})
        samples.update(dict.fromkeys(range(self.length) if during is None else during, value))
        return self

    def labelled(self, **target):
        """As with honor_labels: a series' own labels win over the target's."""
        return Scrapes(
            self.length,
            {
                (name, frozenset((target | dict(labels)).items())): samples
                for (name, labels), samples in self.series.items()
            },
        )

    def without(self, *names):
        return Scrapes(self.length, {key: value for key, value in self.series.items() if key[0] not in names})

    def missing(self, minutes):
        """These scrapes fail, while the exporter runs on."""
        kept = {
            key: {minute: value for minute, value in samples.items() if minute not in minutes}
            for key, samples in self.series.items()
        }
        return Scrapes(self.length, kept)

    def labels_at(self, minute, name):
        return [dict(key[1]) for key, samples in self.series.items() if key[0] == name and minute in samples]

    def __add__(self, other):
        series = dict(self.series)
        for key, samples in other.series.items():
            series[key] = series.get(key, {}) | samples
        return Scrapes(max(self.length, other.length), series)

    def assert_fires(
        self, folder, *expected, rules=None, only="", stale_markers=True, queries=(), runbooks=""
    ):
        """Exactly these alerts ever fire, of those that match `only`.

        Each of `queries` is an expression, a minute, and the (labels, value) pairs that it gives then.
        """
        assert expected, "silence passes with no rules at all: add a like case that fires"
        fired = f'ALERTS{{alertstate="firing", {only}}}'
        every_minute = f"(timestamp({fired}) / 60 - 1)[{self.length + 1}m:1m]"
        checks = [
            (
                f"sum without (alertstate) ({function}({every_minute}))",
                self.length - 1,
                [(alert.labels, of_minutes(alert.minutes)) for alert in expected],
            )
            for function, of_minutes in {
                "min_over_time": min,
                "max_over_time": max,
                "count_over_time": len,
            }.items()
        ]
        test = {
            "interval": f"{FIRST_SCRAPE}s",
            "input_series": list(self._input_series(stale_markers)),
            "alert_rule_test": _text_checks([alert for alert in expected if alert.text], runbooks),
            "promql_expr_test": [_query_check(*check) for check in (*checks, *queries)],
        }
        rule_files = list(map(str, rules or RULE_FILES))
        content = {"rule_files": rule_files, "evaluation_interval": "1m", "tests": [test]}
        path = folder / "story.test.yaml"
        path.write_text(yaml.dump(content, Dumper=yaml.CSafeDumper))
        promtool("test", "rules", path)

    def _input_series(self, stale_markers):
        for (name, labels), samples in self.series.items():
            ended = {minute + 1 for minute in samples} if stale_markers else ()
            words = [
                f"_ {samples[minute]}" if minute in samples else "_ stale" if minute in ended else "_ _"
                for minute in range(self.length)
            ]
            yield {"series": selector(name, dict(labels)), "values": " ".join(words)}


def clusters(**each):
    """Several clusters in one Prometheus, so that a failure names its case. A story has one replica."""
    scraped = {name: one if isinstance(one, Scrapes) else one.replica() for name, one in each.items()}
    return sum((one.labelled(cluster=name) for name, one in scraped.items()), Scrapes(0))


def _query_check(expression, minute, results):
    samples = [{"labels": selector("", labels), "value": value} for labels, value in results]
    return {"expr": expression, "eval_time": f"{minute + 1}m", "exp_samples": samples}


def _text_checks(alerts, runbooks):
    checks = {}
    for labels, minutes, (summary, description) in alerts:
        name = labels["alertname"]
        annotations = {"summary": summary, "description": f"{description}\n{first_steps(name, labels)}"}
        if runbooks:
            annotations["runbook_url"] = f"{runbooks}/{name}.md"
        others = {label: value for label, value in labels.items() if value and label != "alertname"}
        checks.setdefault((name, min(minutes)), []).append(
            {"exp_labels": others, "exp_annotations": annotations}
        )
    return [
        {"alertname": name, "eval_time": f"{minute + 1}m", "exp_alerts": each}
        for (name, minute), each in checks.items()
    ]


def promtool(*arguments):
    result = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
