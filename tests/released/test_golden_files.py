"""Every series and JSON field of release 0.1.0 is still served, with the same value."""

import json
from pathlib import Path

import pytest

from tests.released.outputs import SCENARIOS, outputs
from tests.support.kueue import pick

GOLDEN = Path(__file__).with_name("golden")
SENTENCES = ("summary", "advice")


def without_sentences(row):
    return {
        key: without_sentences(value) if isinstance(value, dict) else value
        for key, value in row.items()
        if key not in SENTENCES
    }


@pytest.mark.parametrize("scenario", SCENARIOS)
async def test_the_output_differs_from_the_release_only_by_additions(scenario, monkeypatch):
    lines, rows = await outputs(scenario, monkeypatch)

    released_lines = (GOLDEN / f"{scenario}.prom").read_text().splitlines()
    assert sorted(set(released_lines) - set(lines)) == []
    released_rows = json.loads((GOLDEN / f"{scenario}.json").read_text())
    assert len(rows) == len(released_rows)
    for row, released in zip(rows, map(without_sentences, released_rows), strict=True):
        assert pick(row, released) == released
        assert all(row[key] for key in SENTENCES)
