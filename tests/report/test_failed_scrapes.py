"""Failed scrapes, gaps, restarts and replicas together, with a real Prometheus's staleness markers."""

import json
from random import Random

import pytest
from click.testing import CliRunner

from kueue_exporter.cli.main import main
from tests.support.dashboards import QUERIES, interpolate
from tests.support.scrape import PREFIX
from tests.support.week import DAY, END, FLOWS, GPU, HOUR, START, WEEK, Cluster, Flow, Replica, receive

INTERVAL = 120
# At the ends of the period, of its parts and of the dashboard's windows.
HOURLY = tuple((at - INTERVAL, at) for at in range(START, END + 1, HOUR))
NOON = START + 3.5 * DAY


def hours_from_noon(*pairs):
    return tuple((NOON + start * HOUR, NOON + end * HOUR) for start, end in pairs)


def at_random(seed):
    """Two replicas, each of which restarts or is replaced, and has short and long gaps."""
    random, replicas = Random(seed), []
    for names in "abc", "xyz":
        changes = sorted(random.randrange(START, END) for _ in range(5))
        for start, end in zip([START - HOUR, *changes], [*changes, END + HOUR], strict=True):
            begins = [random.randrange(START, END) for _ in range(20)]
            gaps = tuple((at, at + random.choice((1, 1, 1, 5, 60)) * INTERVAL) for at in begins)
            replicas.append(Replica(random.choice(names), start, end, failing=gaps))
    return replicas


DEPLOYMENTS = {
    "healthy": [Replica("a")],
    "one-failure": [Replica("a", failing=((NOON - INTERVAL, NOON),))],
    "hourly": [Replica("a", failing=HOURLY)],
    "long-gap": [Replica("a", failing=hours_from_noon((-7, 8)))],
    "one-of-two": [Replica("a", failing=hours_from_noon((-7, 8))), Replica("b")],
    "both": [Replica("a", failing=hours_from_noon((-7, 2))), Replica("b", failing=hours_from_noon((-3, 8)))],
    "gap-and-blind": [Replica("a", failing=hours_from_noon((-1, 8))), Replica("b", blind=NOON - DAY)],
    "restart": [Replica("a", end=NOON - 30, failing=HOURLY), Replica("a", NOON, failing=HOURLY)],
    **{f"random-{seed}": at_random(seed) for seed in range(3)},
}
# Here the samples tell the right value only if the use is even.
EVEN = {
    "restart-in-gap": [Replica("a", end=NOON - 1), Replica("a", NOON, failing=hours_from_noon((0, 9)))],
    "replaced-in-gap": [Replica("a", end=NOON), Replica("b", NOON, failing=hours_from_noon((0, 9)))],
    "restarts-beside-a-blind-one": [
        *(Replica("a", at, at + DAY - 1) for at in range(START - HOUR, END, DAY)),
        Replica("b", blind=START),
    ],
    "gaps-at-the-ends": [
        Replica("a", START - DAY, END + DAY, failing=hours_from_noon((-90, -80), (79, 88))),
    ],
    "many-restarts": [Replica("a", at, at + 6 * HOUR - 1) for at in range(START - HOUR, END, 6 * HOUR)],
}
CLUSTERS = {name: Cluster(name, FLOWS[:4]) for name in DEPLOYMENTS}


def eight_gpus(name):
    cluster = Cluster(name, [])
    cluster.jobs[Flow("ns", "", "q", "running", "", 1, 0)] = [(START - WEEK, END + WEEK, 8)]
    return cluster


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    series = [each for name, own in DEPLOYMENTS.items() for each in CLUSTERS[name].series(own, INTERVAL)]
    for name, replicas in (DEPLOYMENTS | EVEN).items():
        series += eight_gpus(f"even-{name}").series(replicas, INTERVAL)
    with receive(tmp_path_factory.mktemp("failed"), series) as started:
        yield started


def usage_of(prometheus, cluster, *more):
    flags = [f"--prometheus={prometheus.url}", "--until=2026-03-02", f"--cluster={cluster}", "-ojson", *more]
    result = CliRunner().invoke(main, ["report", *flags])
    assert result.exit_code == 0, result.output
    [usage] = json.loads(result.stdout)["usage"]
    return usage


def right_hours(cluster):
    return {state: hours for (_, state, _), hours in CLUSTERS[cluster].hours("team").items()}


def test_a_failed_scrape_hides_the_series(prometheus):
    series = f'{PREFIX}source_up{{cluster="one-failure"}}'
    assert [len(prometheus.query(series, time=NOON + late)) for late in (-INTERVAL, 0, INTERVAL)] == [1, 0, 1]


@pytest.mark.parametrize("name", DEPLOYMENTS | EVEN)
def test_a_week_of_eight_gpus(prometheus, name):
    usage = usage_of(prometheus, f"even-{name}")
    assert usage["total"]["running_hours"] == pytest.approx(1344, rel=0.01)
    assert [moment["running"] for moment in usage["timeline"]] == pytest.approx([8] * 28, rel=0.03)


@pytest.mark.parametrize("cluster", DEPLOYMENTS)
def test_the_hours_and_waits_are_the_jobs_own(prometheus, cluster):
    total, right = usage_of(prometheus, cluster)["total"], right_hours(cluster)
    assert {state: total[f"{state}_hours"] for state in right} == pytest.approx(right, rel=0.01)
    median = CLUSTERS[cluster].wait_quantile(0.5, "team", "perception")
    assert total["wait_median_seconds"] == pytest.approx(median, rel=0.01)


def test_a_short_period_that_ends_in_a_failed_scrape_is_right_to_one_interval(prometheus):
    total = usage_of(prometheus, "even-hourly", "--since=1h")["total"]
    assert total["running_hours"] == pytest.approx(8, abs=8 * INTERVAL / HOUR)


@pytest.mark.parametrize(("cluster", "share"), [("hourly", 1), ("one-of-two", 1), ("long-gap", 153 / 168)])
def test_only_a_long_gap_in_every_replica_is_time_without_data(prometheus, cluster, share):
    assert usage_of(prometheus, cluster)["coverage"] == pytest.approx(share, abs=0.002)
    assert shown(prometheus, "Time with data", cluster) == pytest.approx(share, abs=0.002)


def test_failed_scrapes_hide_no_unused_quota(prometheus):
    right = pytest.approx(CLUSTERS["hourly"].unused_quota_hours(), rel=0.03)
    assert usage_of(prometheus, "hourly")["unused_quota_hours"] == right
    assert shown(prometheus, "Unused quota", "hourly") == right


def shown(prometheus, title, cluster):
    expression = interpolate(QUERIES[f"usage/{title}/A"].expression, cluster=cluster, __range=f"{WEEK}s")
    [(labels, value)] = prometheus.query(expression, time=END + 1)
    assert labels.get("resource", GPU) == GPU
    return value


@pytest.mark.parametrize("cluster", DEPLOYMENTS)
def test_the_dashboard_has_the_jobs_own_hours(prometheus, cluster):
    tiles = {
        "running": "Running",
        "idle": "Held and idle",
        "waiting": "Waiting",
        "evicted": "Lost to evictions",
    }
    right = right_hours(cluster)
    if cluster == "both":
        # Where gaps overlap, it takes a share of one of them, and evictions are too uneven for that.
        assert shown(prometheus, tiles.pop("evicted"), cluster) == pytest.approx(
            right.pop("evicted"), rel=0.05
        )
    hours = {state: shown(prometheus, title, cluster) for state, title in tiles.items()}
    assert hours == pytest.approx(right, rel=0.01)
    assert shown(prometheus, "Running", f"even-{cluster}") == pytest.approx(1344, rel=0.01)
