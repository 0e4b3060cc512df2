"""Queues that are cut off from a root."""

import pytest

from tests.schedulers.kai.builders import queue, started_kai
from tests.support.replay import scrape_of

MISSING, CYCLE = "parent_missing", "parent_cycle"


def problems(kai):
    return dict(scrape_of(kai).by("kai_queue_problems", "queue", "problem").keys())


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
    kai, cluster = started_kai(queue("leaf", "root"), queue("root"))
    assert problems(kai) == {}
    cluster.apply("DELETED", queue("root"))
    assert problems(kai) == {"leaf": MISSING}
    kai.stores()[1].mark_down("", "refused")
    assert problems(kai) == {"leaf": MISSING}
    cluster.apply("ADDED", queue("root"))
    assert problems(kai) == {}


def test_an_unreadable_parent_is_not_missing():
    assert problems(started_kai(queue("leaf", "root"), queue("root", ["not", "text"]))[0]) == {}


def test_a_very_long_line_is_one_finding():
    kai, _ = started_kai(*(queue(f"q{n}", f"q{n + 1}") for n in range(5000)))
    [finding] = kai.findings()
    assert (str(finding.subject), len(problems(kai))) == ("Queue q5000", 5000)
    assert finding.explanation.summary.endswith("and 4995 more.")


def test_a_cycle_is_named_for_a_queue_that_is_in_it():
    [finding] = started_kai(queue("a", "y"), queue("y", "x"), queue("x", "y"))[0].findings()
    assert str(finding.subject) == "Queue x"
    assert finding.explanation.summary.endswith(": a, x, y.")
