"""Queues that are cut off from a root."""

import pytest

from kueue_exporter.present.viewer import shown
from tests.schedulers.kai.builders import findings, queue, started_kai
from tests.support.replay import scrape_of

MISSING, CYCLE = "parent_missing", "parent_cycle"


def problems(exporter):
    return dict(scrape_of(exporter).by("kai_queue_problems", "queue", "problem").keys())


@pytest.mark.parametrize(
    ("parents", "expected"),
    [
        ({"leaf": "mid", "mid": "root", "root": ""}, {}),
        ({"leaf": "mid", "mid": "gone", "root": ""}, {"leaf": MISSING, "mid": MISSING}),
        ({"mid": "gone", "leaf": "mid"}, {"leaf": MISSING, "mid": MISSING}),
        ({"self": "self"}, {"self": CYCLE}),
        ({"leaf": "a", "a": "b", "b": "a", "root": ""}, {"leaf": CYCLE, "a": CYCLE, "b": CYCLE}),
    ],
)
def test_a_break_reaches_every_queue_below_it(parents, expected):
    assert problems(started_kai(*(queue(*link) for link in parents.items()))[0]) == expected


def test_a_break_comes_and_goes_and_lasts_through_an_outage():
    exporter, cluster = started_kai(queue("leaf", "root"), queue("root"))
    assert problems(exporter) == {}
    cluster.apply("DELETED", queue("root"))
    assert problems(exporter) == {"leaf": MISSING}
    exporter.stores.kai.queues.mark_down("", "refused")
    assert problems(exporter) == {"leaf": MISSING}
    cluster.apply("ADDED", queue("root"))
    assert problems(exporter) == {}


def test_an_unreadable_parent_is_not_missing():
    assert problems(started_kai(queue("leaf", "root"), queue("root", ["not", "text"]))[0]) == {}


def test_a_very_long_line_is_one_finding():
    exporter, _ = started_kai(*(queue(f"q{n}", f"q{n + 1}") for n in range(5000)))
    [finding] = findings(exporter)
    assert (str(finding.subject), len(problems(exporter))) == ("Queue q5000", 5000)
    assert finding.explanation.summary.endswith("and 4995 more.")


def test_a_cycle_is_named_for_a_queue_that_is_in_it():
    [finding] = findings(started_kai(queue("a", "y"), queue("y", "x"), queue("x", "y"))[0])
    assert str(finding.subject) == "Queue x"
    assert shown(finding.explanation.summary).endswith(": a, x, y.")
