"""What a real Prometheus proves idle: from live scrapes, and from an hour of loaded samples."""

import asyncio
import json
import time

import pytest
from click.testing import CliRunner

from kueue_exporter.base.prometheus import Access
from kueue_exporter.base.times import format_time
from kueue_exporter.cli.explain import explain
from kueue_exporter.gpu_use.reader import Reader
from kueue_exporter.gpu_use.readings import PodUse
from kueue_exporter.gpu_use.selector import parse_selector
from tests.support import pods, week
from tests.support.daemon import Daemon
from tests.support.gpu_exporters import ENGINE, amd, answering, nvidia
from tests.support.kueue import SHORT, T0, cluster_queue, local_queue, pending, workload
from tests.support.programs import eventually
from tests.support.prometheus import Prometheus

XCC = "amd_gpu_gfx_busy_instantaneous"


def mig(pod, instance, **more):
    return nvidia(pod, node="mig", GPU_I_PROFILE="1g.10gb", GPU_I_ID=instance, **more)


def partition(pod, number, **more):
    return amd(pod, number, node="cpx", gpu_partition_id=number, gpu_compute_partition_type="dpx", **more)


def old_style(pod):
    return nvidia(None, node=pod, pod_name=pod, pod_namespace="ml", container_name="main")


SCRAPED = {
    nvidia("idle"): 0,
    nvidia("idle", name=ENGINE): 0,
    nvidia("busy"): 90,
    nvidia("busy", name=ENGINE): 0.75,
    nvidia("faint"): 0,
    nvidia("faint", name=ENGINE): 0.001,
    **{nvidia("one-of-eight", gpu): 0 if gpu else 80 for gpu in range(8)},
    nvidia(None, node="free"): 0,
    nvidia("new-spelling", Hostname=None, hostname="a"): 0,
    nvidia("new-spelling-busy", Hostname=None, hostname="b"): 50,
    old_style("old-style"): 0,
    old_style("old-style-busy"): 50,
    nvidia("video"): 0,
    nvidia("video", name="DCGM_FI_DEV_DEC_UTIL"): 25,
    **{mig(pod, number): 0 for number, pod in enumerate(["mig-idle", "mig-busy", "mig-unmeasured"])},
    mig("mig-idle", 0, name=ENGINE): 0,
    mig("mig-busy", 1, name=ENGINE): 0.5,
    nvidia("sharing-a", node="shared"): 0,
    nvidia("sharing-b", node="shared"): 0,
    nvidia("time-sliced", vgpu=3): 0,
    nvidia("not-a-number"): "NaN",
    nvidia("twin", node="here"): 0,
    nvidia("twin", node="elsewhere"): 0,
    amd("amd-idle"): 0,
    amd("amd-busy"): 50,
    amd("amd-prefixed", name="acme_gpu_gfx_activity"): 0,
    amd("amd-unsupported"): 65535,
    **{partition(pod, n): 0 for n, pod in enumerate(["part-0", "part-idle", "part-busy", "part-unmeasured"])},
    **{partition("part-idle", 1, name=XCC, xcc_index=xcc): 0 for xcc in (0, 1)},
    **{partition("part-busy", 2, name=XCC, xcc_index=xcc): 100 * xcc for xcc in (0, 1)},
}
IDLE = ["idle", "new-spelling", "old-style", "mig-idle", "amd-idle", "amd-prefixed", "part-0", "part-idle"]
HALF_BUSY = ["new-spelling-busy", "old-style-busy", "mig-busy", "amd-busy", "part-busy"]
EXPECTED = {
    **dict.fromkeys(IDLE, (1, 1, 0)),
    **dict.fromkeys(HALF_BUSY, (1, 0, 0.5)),
    "busy": (1, 0, 0.75),
    "faint": (1, 0, 0.001),
    "video": (1, 0, 0.25),
    "one-of-eight": (8, 7, 0.1),
}


def read(prometheus, selector, window, at):
    return asyncio.run(Reader(Access(prometheus.url), parse_selector(selector), window).read(at))


def use_in(readings):
    return {
        name: (use.devices, use.idle, round(use.utilization, 3))
        for (namespace, name), use in readings.pods.items()
        if namespace == "ml"
    }


@pytest.fixture(scope="module")
def scraping(tmp_path_factory):
    failing = set()

    def answer(request):
        lines = "".join(f"{series} {value}\n" for series, value in SCRAPED.items())
        return 500 if request.path in failing else 200, lines.encode()

    with answering(answer) as address:
        target = {"targets": [address], "labels": {"namespace": "gpu-operator", "pod": "exporter-x7"}}
        jobs = [
            {"job_name": name, "metrics_path": f"/{name}", "honor_labels": honor, "static_configs": [target]}
            for name, honor in {"honored": True, "renamed": False, "flaky": True}.items()
        ]
        with Prometheus(tmp_path_factory.mktemp("scraping"), *jobs) as prometheus:
            eventually(lambda: len(prometheus.query("count_over_time(up[1m]) > 6")) == 3, 60, 0.5)
            prometheus.failing = failing
            yield prometheus


@pytest.mark.parametrize("selector", ["job=honored", "job=renamed", 'job=~"honored|flaky"', ""])
def test_each_format_is_read_under_either_setting_of_honor_labels_and_counted_once(scraping, selector):
    def check():
        readings = read(scraping, selector, 4, time.time())
        assert (readings.unknown, use_in(readings)) == (None, EXPECTED)
        return True

    eventually(check, 10, 1)


def test_a_failed_scrape_is_a_gap_unless_another_scrape_covers_it(scraping):
    scraping.failing.add("/flaky")
    eventually(lambda: scraping.query('up{job="flaky"} == 0'), interval=0.2)
    scraping.failing.clear()
    eventually(lambda: scraping.query('up{job="flaky"} == 1'), interval=0.2)
    at = time.time() + 1
    eventually(lambda: time.time() > at)
    assert use_in(read(scraping, "job=flaky", 6, at))["idle"] == (1, 0, 0)
    assert use_in(read(scraping, "", 6, at))["idle"] == (1, 1, 0)


def test_the_daemon_finds_an_idle_job_and_who_waits_behind_it(scraping, cluster, tmp_path):
    def hours_ago(items):
        return json.loads(json.dumps(items).replace(format_time(T0), format_time(time.time() - 7200)))

    items = [cluster_queue(gpus=2), local_queue(), pods.core_object("ServiceAccount", "default")]
    items[-1]["metadata"]["namespace"] = "ml"
    for name in "idle", "busy":
        pod = pods.pod(name, pods.running(), "node", name, automountServiceAccountToken=False)
        resources = pod["spec"]["containers"][0]["resources"]
        resources["limits"] = resources["requests"]
        items += pods.admitted_job(name), pod
    cluster.install("kueue-v0.19.2", small=True)
    cluster.load(hours_ago(items))
    flags = f"--kubeconfig={cluster.kubeconfig}", f"--prometheus={scraping.url}", "--gpus-idle-after=4s"
    with Daemon(tmp_path, "serve", *flags) as daemon:

        def rows():
            return {row["name"]: row for row in daemon.rows()}

        eventually(lambda: rows()["job-idle"]["detail"] == "gpus_idle", interval=0.3)
        busy = rows()["job-busy"]
        assert (busy["detail"], busy["usage"]["utilization"]) == (None, 0.75)
        assert not daemon.scrape().series("trouble_seconds", trouble="gpus_idle")
        cluster.load(hours_ago([workload("next", pending(SHORT))]))
        # An age that reaches back before the first list is withheld for a minute.
        eventually(lambda: daemon.scrape().total("trouble_seconds", trouble="gpus_idle"), 90, 0.3)
        eventually(lambda: "1 job waits for what it holds: ml/next" in rows()["job-idle"]["summary"])
        eventually(lambda: daemon.scrape().total("unused_resource_seconds_total"), interval=0.3)


def test_the_daemon_goes_on_when_prometheus_stops(scraping, cluster, tmp_path):
    cluster.install("kueue-v0.19.2", small=True)
    flags = f"--kubeconfig={cluster.kubeconfig}", f"--prometheus={scraping.url}", "--gpus-idle-after=4s"
    with Daemon(tmp_path, "serve", *flags) as daemon:
        eventually(lambda: daemon.scrape().total("gpu_use_known") == 1, interval=0.3)
        stopped = time.time()
        scraping.kill()
        since = eventually(
            lambda: daemon.scrape().total("gpu_use_unknown_since_timestamp_seconds"), interval=0.3
        )
        assert stopped - 10 < since <= time.time()
        assert daemon.scrape().total("gpu_use_known") == 0
        assert daemon.get("/readyz").ok
        eventually(lambda: daemon.log.count("GPU use is unknown") == 1)
    scraping.start()


# On a whole minute, and so on a step of the search for gaps.
AT = T0 + 7240


def zeros(*, start=-3600, end=0, every=30, gap=(0, 0)):
    return {ago: 0 for ago in range(start - 7, end, every) if not gap[0] < ago < gap[1]}


HOUR = {
    nvidia("steady"): zeros(),
    nvidia("every-15s"): zeros(every=15),
    nvidia("every-2m"): zeros(every=120),
    nvidia("worked-before"): zeros() | {-1837: 100},
    nvidia("burst"): zeros() | {-907: 60},
    nvidia("just-started"): zeros(start=-1740),
    nvidia("gap-at-start"): zeros(gap=(-1860, -1620)),
    nvidia("gap-of-3m"): zeros(gap=(-1000, -820)),
    nvidia("gap-of-10m"): zeros(gap=(-1200, -600)),
    nvidia("gap-at-end"): zeros(end=-120),
    nvidia("replicated", replica="a"): zeros(gap=(-1200, -600)),
    nvidia("replicated", replica="b"): zeros(),
    nvidia("one-replica-saw-work", replica="a"): zeros() | {-907: 60},
    nvidia("one-replica-saw-work", replica="b"): zeros(),
    nvidia("gave", node="handed"): dict.fromkeys(zeros(end=-600), 100),
    nvidia("took", node="handed"): zeros(start=-600),
    nvidia("had-a-guest", node="visited"): zeros(),
    nvidia("guest", node="visited"): zeros(start=-900, end=-600),
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    west = {f'{series[:-1]},cluster="west"}}': samples for series, samples in HOUR.items()}
    every = west | {nvidia("steady", cluster="east"): dict.fromkeys(zeros(), 100)}
    lines = (f"{name} {value} {AT + ago}\n" for name, each in every.items() for ago, value in each.items())
    with week.load(tmp_path_factory.mktemp("loaded"), lines) as prometheus:
        yield prometheus


@pytest.mark.parametrize("at", [AT, AT + 11])
def test_only_zeros_across_the_whole_window_are_idle(loaded, at):
    use = use_in(read(loaded, "cluster=west", 1800, at))
    idle = {"steady", "every-15s", "every-2m", "worked-before", "replicated"}
    assert {name for name, (_, count, _) in use.items() if count} == idle
    assert use["took"] == use["just-started"] == use["gap-of-3m"] == (1, 0, 0)
    assert use["burst"] == (1, 0, 0.01)
    assert not {"gave", "guest", "gap-at-end"} & set(use)


def test_two_clusters_are_not_mixed(loaded):
    mixed = read(loaded, "", 1800, AT)
    assert 'cluster="east", cluster="west"; choose this one with --prometheus.selector' in mixed.unknown
    assert not mixed.pods
    assert use_in(read(loaded, '{cluster="east"}', 1800, AT)) == {"steady": (1, 0, 1)}
    assert "has no series" in read(loaded, "cluster=north", 1800, AT).unknown


def test_idleness_dates_from_the_first_of_overlapping_windows(loaded):
    reader = Reader(Access(loaded.url), 'cluster="west"', 600)

    def since(at):
        readings = asyncio.run(reader.read(AT + at))
        return [readings.of("ml", name, None).idle_since for name in ("steady", "burst")]

    assert since(-2400) == [AT - 3000] * 2
    assert since(-1200) == [AT - 1800] * 2
    assert since(-700) == [AT - 1800, None]
    assert since(-200) == [AT - 1800, AT - 800]


def test_a_pod_is_not_idle_for_what_an_earlier_one_of_its_name_did(loaded):
    readings = read(loaded, "cluster=west", 1800, AT)
    assert readings.of("ml", "steady", AT - 1801) == PodUse(1, 1, AT - 1800)
    assert readings.of("ml", "steady", AT - 60) == PodUse(1)


def test_explain_shows_the_use_as_of_when_the_files_were_saved(loaded, tmp_path):
    names = "steady", "burst", "unmeasured"
    items = [
        each
        for name in names
        for each in (pods.admitted_job(name), pods.pod(name, pods.running(), "node", name))
    ]
    (saved := tmp_path / "saved.json").write_text(json.dumps({"kind": "List", "items": items}))
    flags = [f"--at={format_time(AT)}", f"--prometheus={loaded.url}", "--prometheus.selector=cluster=west"]
    answer = CliRunner().invoke(explain, ["-f", str(saved), "--all", "-o", "json", *flags])
    rows = {row["name"]: row for row in json.loads(answer.stdout)["workloads"]}
    steady, burst, unmeasured = (rows[f"job-{name}"] for name in names)
    assert (steady["detail"], steady["usage"]["idle"]) == ("gpus_idle", 1)
    assert (burst["usage"]["idle"], burst["usage"]["utilization"]) == (0, pytest.approx(0.01))
    assert unmeasured["usage"] is None
