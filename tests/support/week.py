"""A made-up week of jobs, as the series that several ways of running the exporter would leave in Prometheus.

The right totals are sums over the jobs, and owe nothing to the series.
"""

import math
import random
import subprocess
from bisect import bisect_right
from collections import Counter
from itertools import accumulate
from typing import NamedTuple

import requests

from tests.support import remote_write
from tests.support.programs import program
from tests.support.prometheus import Prometheus
from tests.support.scrape import PREFIX

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
END = 1772409600  # 2026-03-02T00:00:00Z
START = END - WEEK
GPU = "nvidia.com/gpu"
BOUNDS = (60, 600, 3600, math.inf)
NOMINAL, RESERVED = 100, 70
_LOST = {"evicted": {}, "failed": {"blame": "job"}}


class Flow(NamedTuple):
    namespace: str
    team: str
    cluster_queue: str
    # "evicted" and "failed" stand for the counters of those.
    state: str
    reason: str
    # How many jobs there are in a week, and the longest.
    count: int
    longest: float


FLOWS = [
    Flow("vision-train", "perception", "vision", "running", "", 200, 12 * HOUR),
    Flow("vision-train", "perception", "vision", "idle", "image_pull_failed", 40, 4 * HOUR),
    Flow("vision-train", "perception", "vision", "waiting", "quota_lent", 60, 3 * HOUR),
    Flow("vision-train", "perception", "vision", "evicted", "Preempted", 12, 5 * HOUR),
    Flow("speech", "perception", "speech", "running", "", 100, 8 * HOUR),
    Flow("speech", "perception", "speech", "idle", "nodes_fragmented", 30, 2 * HOUR),
    Flow("llm", "pretraining", "pretraining", "running", "", 300, 14 * HOUR),
    Flow("llm", "pretraining", "pretraining", "idle", "pods_starting", 300, 0.4 * HOUR),
    Flow("llm", "pretraining", "pretraining", "waiting", "quota_in_use", 300, 9 * HOUR),
    Flow("llm", "pretraining", "pretraining", "evicted", "NodeFailures", 3, 6 * HOUR),
    Flow("scratch", "", "speech", "running", "", 60, 3 * HOUR),
    Flow("scratch", "", "speech", "idle", "container_crashing", 10, 3 * HOUR),
    Flow("scratch", "", "speech", "failed", "out_of_memory", 3, HOUR),
]


class Replica(NamedTuple):
    instance: str
    start: float = START - HOUR
    end: float = END + HOUR
    # From this time on it cannot see, so its counters stand still.
    blind: float = math.inf
    # The scrapes after the first time of each pair, and up to the second, fail.
    failing: tuple[tuple[float, float], ...] = ()


def _in_turn(names, overlap):
    """One process after another, changing over at uneven times."""
    changes = [START + (day + 0.37) * DAY + day * 1013 for day in (0, 2, 3, 5)]
    starts, ends = [START - HOUR, *changes], [*(at + overlap for at in changes), END + HOUR]
    return list(map(Replica, names, starts, ends))


# By the `cluster` label, which "" lacks.
DEPLOYMENTS = {
    "one": [Replica("a", START - WEEK - HOUR)],
    "": [Replica("a"), Replica("b")],
    "restarts": _in_turn("aaaaa", -20),
    "rolling": _in_turn("abcde", 45),
    "two-rolling": _in_turn("abcde", 45)
    + [r._replace(start=r.start + 90, end=r.end + 90) for r in _in_turn("vwxyz", 45)],
    "one-blind": [Replica("a"), Replica("b", blind=START + 2.5 * DAY)],
    "young": [Replica("a", END - 2 * DAY)],
    "outage": [Replica("a", blind=END - 1.75 * DAY)],
}


def _outside_the_weekend(start, end, amount):
    """Nobody waits then."""
    parts = (start, min(end, END - 2 * DAY), amount), (max(start, END - DAY / 2), end, amount)
    return [part for part in parts if part[0] < part[1]]


class Cumulative:
    """The integral of jobs given as (start, end, amount)."""

    def __init__(self, jobs):
        changes = sorted(
            change for start, end, amount in jobs for change in ((start, amount), (end, -amount))
        )
        self.times = [at for at, _ in changes]
        self.amounts = list(accumulate(amount for _, amount in changes))
        self.weighted = list(accumulate(at * amount for at, amount in changes))

    def __call__(self, at):
        index = bisect_right(self.times, at)
        return at * self.amounts[index - 1] - self.weighted[index - 1] if index else 0


class Jumps:
    """The sum of steps given as (time, size)."""

    def __init__(self, steps):
        steps = sorted(steps)
        self.times, self.sums = [at for at, _ in steps], [0, *accumulate(size for _, size in steps)]

    def __call__(self, at):
        return self.sums[bisect_right(self.times, at)]


class Cluster:
    def __init__(self, name, flows=FLOWS, bounds=BOUNDS):
        rng = random.Random(name)
        self.name, self.jobs, self.waits, self.bounds = name, {}, {}, bounds
        for flow in flows:
            starts = [rng.randrange(START - WEEK - DAY, END) for _ in range(2 * flow.count)]
            self.jobs[flow] = [
                (at, at + rng.randrange(int(flow.longest)), rng.choice((1, 2, 8))) for at in starts
            ]
            if flow.state == "waiting":
                self.jobs[flow] = [part for job in self.jobs[flow] for part in _outside_the_weekend(*job)]
            if flow.state == "running":
                waits = [(at, rng.expovariate(1 / (flow.longest / 60))) for at in starts]
                self.waits.setdefault((flow.team, flow.cluster_queue), []).extend(waits)

    def hours(self, by, start=START, end=END):
        """By (name, state, reason)."""
        hours = Counter()
        for flow, jobs in self.jobs.items():
            for began, ended, amount in jobs:
                within = max(min(ended, end) - max(began, start), 0)
                seconds = (ended - began) * (start < ended <= end) if flow.state in _LOST else within
                hours[getattr(flow, by), flow.state, flow.reason] += seconds * amount / HOUR
        return hours

    def unused_quota_hours(self):
        waits = sorted(job for flow, jobs in self.jobs.items() if flow.state == "waiting" for job in jobs)
        waiting, seconds = Cumulative(waits), 0
        for began, ended, amount in zip(waiting.times, waiting.times[1:], waiting.amounts, strict=False):
            seconds += max(min(ended, END) - max(began, START), 0) * min(amount, NOMINAL - RESERVED)
        return seconds / HOUR

    def wait_quantile(self, share, by, name):
        """As far as the buckets can tell it."""
        waits = [
            wait
            for pair, admissions in self.waits.items()
            for at, wait in admissions
            if pair[by == "cluster_queue"] == name and START < at <= END
        ]
        rank, lower = share * len(waits), 0
        for bound in self.bounds[:-1]:
            below, within = sum(w <= lower for w in waits), sum(lower < w <= bound for w in waits)
            if below + within >= rank:
                return lower + (bound - lower) * (rank - below) / within
            lower = bound
        return lower

    def counters(self):
        for flow, jobs in self.jobs.items():
            owner = {"namespace": flow.namespace, "team": flow.team, "cluster_queue": flow.cluster_queue}
            owner |= {"resource": GPU, "reason": flow.reason}
            if flow.state in _LOST:
                lost = Jumps((ended, (ended - began) * amount) for began, ended, amount in jobs)
                yield f"{flow.state}_resource_seconds_total", owner | _LOST[flow.state], lost
            else:
                yield "resource_seconds_total", owner | {"state": flow.state}, Cumulative(jobs)
        for (team, queue), waits in self.waits.items():
            for bound in self.bounds:
                labels = {"team": team, "cluster_queue": queue, "le": str(bound).replace("inf", "+Inf")}
                yield "admission_wait_seconds_bucket", labels, Jumps((at, 1) for at, w in waits if w <= bound)

    def gauges(self):
        for queue, nominal, reserved in ("vision", NOMINAL, RESERVED), ("pretraining", 64, 64):
            quota = {"cluster_queue": queue, "flavor": "a100", "resource": GPU}
            yield "cluster_queue_nominal_quota", quota, nominal
            yield "cluster_queue_reserved", quota, reserved

    def series(self, replicas, interval, **scrape_labels):
        """As (name, labels, samples), with None where Prometheus writes a staleness marker."""
        counters = list(self.counters())
        gauges = [("source_up", {"resource": "workloads.kueue.x-k8s.io"}, 1), *self.gauges()]
        for replica in replicas:
            target = {"cluster": self.name, "job": "kueue-exporter", "instance": replica.instance}
            target |= scrape_labels
            scrapes = _scrapes(replica, replicas, interval)
            for name, labels, value in counters:
                zero = value(replica.start)
                samples = [(at, value(min(at, replica.blind)) - zero if up else None) for at, up in scrapes]
                yield name, _labelled(labels, target), samples
            for name, labels, amount in gauges:
                samples = [(at, amount * (at < replica.blind) if up else None) for at, up in scrapes]
                yield name, _labelled(labels, target), samples

    def lines(self, replicas, interval, **scrape_labels):
        """As OpenMetrics, which has no staleness markers."""
        for name, labels, samples in self.series(replicas, interval, **scrape_labels):
            series = _series(name, labels)
            yield "".join([f"{series} {value:.0f} {at}\n" for at, value in samples if value is not None])


def _scrapes(replica, replicas, interval):
    """Those that succeed, and the first of each run that fails, as (time, whether it succeeded)."""
    # Each target has its own moment within the scrape interval.
    first = int(replica.start + (ord(replica.instance) * 47 - replica.start) % interval)
    times = range(first, int(replica.end) + interval, interval)
    ups = [at < replica.end and not any(a < at <= b for a, b in replica.failing) for at in times]
    scrapes = [(at, up) for at, up, was_up in zip(times, ups, [False, *ups], strict=False) if up or was_up]
    # A process that has restarted in time answers the next scrape.
    restarts = [r.start for r in replicas if r.instance == replica.instance and r.start > replica.start]
    return [(at, up) for at, up in scrapes if at < min(restarts, default=math.inf)]


def _labelled(labels, target):
    """As a scrape does without honorLabels."""
    return {
        f"exported_{label}" if label in target else label: text for label, text in labels.items()
    } | target


def _series(name, labels):
    escaped = {
        label: text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
        for label, text in labels.items()
    }
    return (
        PREFIX + name + "{" + ",".join(f'{label}="{text}"' for label, text in escaped.items() if text) + "}"
    )


def receive(folder, series):
    """A Prometheus that holds these series."""
    # It takes no sample that is more than half a block older than its newest.
    blocks = [f"--storage.tsdb.{end}-block-duration=20000h" for end in ("min", "max")]
    prometheus = Prometheus(folder, flags=["--web.enable-remote-write-receiver", *blocks])
    for name, labels, samples in series:
        remote_write.write(prometheus.url, {"__name__": PREFIX + name} | labels, samples)
    return prometheus


def load(folder, lines):
    """A Prometheus that holds these OpenMetrics lines."""
    path = folder / "history.txt"
    with path.open("w") as file:
        file.writelines(lines)
        file.write("# EOF\n")
    prometheus = Prometheus(folder)
    prometheus.kill()
    backfill = [
        program("promtool"),
        "tsdb",
        "create-blocks-from",
        "--max-block-duration=20000h",
        "openmetrics",
    ]
    subprocess.run([*backfill, path, next(folder.glob("*.data"))], check=True, capture_output=True)
    path.unlink()
    prometheus.start()
    prometheus.wait_until(lambda: requests.get(f"{prometheus.url}/-/ready", timeout=10).ok)
    return prometheus
