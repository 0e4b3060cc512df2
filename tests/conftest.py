import gc
import logging
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.cluster import Cluster

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """What the test files have loaded stays to the end, so the collector need not look at it again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _usual_logging():
    """A command that runs in this process sets the level, and a handler for a stream that then closes."""
    root, ours = logging.getLogger(), logging.getLogger("kueue_exporter")
    handlers, levels = root.handlers.copy(), (root.level, ours.level)
    yield
    root.handlers[:] = handlers
    root.setLevel(levels[0])
    ours.setLevel(levels[1])


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """An empty API server, shared by the tests of one file."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, and NO_SKIPS is set: {report.longrepr}"
    return report
