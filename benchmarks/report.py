"""What `report` costs for a week of many namespaces, on a real Prometheus.

usage: python -m benchmarks.report [--namespaces N] [--interval SECONDS]
"""

import json
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

import click
import psutil

from kueue_exporter.engine.accounting import BUCKETS
from tests.support import week
from tests.support.daemon import run
from tests.support.prometheus import Prometheus
from tests.support.week import DAY, HOUR, START, WEEK, Cluster, Flow, Replica

_LONGEST_SECONDS = 10
# The exporter has these for every LocalQueue. Each with how many jobs there are in a week, and the longest.
_USUAL = [
    ("running", "", 100, 8 * HOUR),
    ("waiting", "no_decision", 100, 10),
    ("waiting", "quota_in_use", 60, 4 * HOUR),
    ("idle", "pods_starting", 100, 600),
    ("evicted", "Preempted", 5, 4 * HOUR),
]
_NOW_AND_THEN = [
    *(("waiting", reason) for reason in ("quota_lent", "behind_waiting_head", "request_exceeds_capacity")),
    *(("idle", reason) for reason in ("image_pull_failed", "container_crashing", "nodes_fragmented")),
    ("evicted", "PodsReadyTimeout"),
]


def flows(namespaces: int) -> Iterator[Flow]:
    """Eight series for each namespace, and four namespaces to a team and its ClusterQueue."""
    random = Random(0)
    for number in range(namespaces):
        owner = f"namespace-{number}", f"team-{number // 4}", f"queue-{number // 4}"
        yield from (Flow(*owner, *each) for each in _USUAL)
        yield from (Flow(*owner, *each, 10, 2 * HOUR) for each in random.sample(_NOW_AND_THEN, 3))


def replicas() -> list[Replica]:
    """One at a time, for the week and the one before it, with a rolling update in each."""
    first, second = int(START - 3.3 * DAY), int(START + 2.6 * DAY)
    return [
        Replica("a", START - WEEK - HOUR, first + 45),
        Replica("b", first, second + 45),
        Replica("c", second),
    ]


def measure(prometheus: Prometheus, cluster: Cluster) -> bool:
    server = psutil.Process(prometheus.process.pid)

    def clocks() -> tuple[float, float, float]:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.monotonic(), sum(server.cpu_times()[:2]), children.ru_utime + children.ru_stime

    hours = sum(amount for (_, state, _), amount in cluster.hours("team").items() if state == "running")
    good = True
    for form in ("json", "table", "html"):
        before = clocks()
        result = run(
            "report", f"--prometheus={prometheus.url}", "--until=2026-03-02", "--by=namespace", "-o", form
        )
        wall, of_prometheus, own = (after - began for began, after in zip(before, clocks(), strict=True))
        if result.returncode:
            sys.exit(result.stderr)
        good &= wall < _LONGEST_SECONDS
        click.echo(
            f"{form:6}{wall:5.1f} s at a load of {psutil.getloadavg()[0]:.1f}, "
            f"{'meets' if wall < _LONGEST_SECONDS else 'MISSES'} {_LONGEST_SECONDS}; "
            f"CPU: Prometheus {of_prometheus:.1f} s, report {own:.1f} s"
        )
        if form == "json":
            error = json.loads(result.stdout)["usage"][0]["total"]["running_hours"] / hours - 1
            good &= abs(error) < 0.01
            click.echo(f"      running hours are off by {error:.3%}")
    return good


@click.command()
@click.option("--namespaces", default=200, show_default=True)
@click.option("--interval", default=120, show_default=True, help="Seconds between scrapes.")
def main(namespaces: int, interval: int) -> None:
    cluster = Cluster("", list(flows(namespaces)), (*map(float, BUCKETS), float("inf")))
    with (
        tempfile.TemporaryDirectory() as name,
        week.load(Path(name), cluster.lines(replicas(), interval)) as server,
    ):
        sys.exit(not measure(server, cluster))


if __name__ == "__main__":
    main()
