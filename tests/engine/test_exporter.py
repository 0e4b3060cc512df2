import time

import pytest

from kueue_exporter.engine import exporter as module
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.model.settings import Settings


@pytest.mark.parametrize(("cost", "pause"), [(0.001, 1), (0.2, 10), (60, 30)])
async def test_a_costly_review_comes_less_often_but_within_the_rules_memory(monkeypatch, cost, pause):
    async def run_steps(steps):
        if steps.__name__ == "review":
            reviews.append(now)
        return cost

    exporter, reviews = Exporter(Settings()), []
    with monkeypatch.context() as patch:
        patch.setattr(module, "run_steps", run_steps)
        patch.setattr(time, "monotonic", lambda: now)
        for now in range(pause + 1):  # noqa: B007
            await exporter.keep_up()
    assert reviews == [0, pause]
