"""What is measured. Each scenario gives figures by name."""

import json
import re
import signal
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.population import NAMESPACES, Population
from benchmarks.subjects import PATIENCE, Exporter, Feed, Informer
from kueue_exporter.engine.exporter import LONGEST_IDLE_SECONDS
from tests.support.cluster import Cluster
from tests.support.daemon import COMMAND
from tests.support.kueue import admitted, workload
from tests.support.programs import Process, eventually

Figures = dict[str, float]
READY = "CPU until ready, s"
STORM = "CPU for each event in a storm, µs"
TRICKLE = "CPU for each event at 200 a second, µs"
IDLE = "CPU with nothing changing, % of a core"
EVALUATION = "CPU for the last evaluation, s"
DELAY = "longest until a change shows, s"
PEAK = "peak memory, MiB"
SCRAPE = "scrape, s"
HEALTHZ = "slowest /healthz under load, ms"
PAGES = {
    "status page, s": "/",
    "a job's page, s": "/workloads/team-1/job-experiment-1",
    "a queue's page, s": "/clusterqueues/queue-1",
    "the tree of queues, s": "/queues",
    "a search that finds every job, s": "/search?q=experiment",
    "a search that finds none, s": "/search?q=no-such-name",
}
# The exporter's order is about a second's worth, and is repeated. The informer gets its own twice.
_ORDERS = {
    STORM: ({"events": 20_000, "ahead": 2000}, {"events": 50_000}),
    TRICKLE: ({"events": 200, "rate": 200}, {"events": 6000, "rate": 200}),
}


def side_by_side(folder: Path, count: int, with_informer: bool) -> tuple[Figures, Figures]:
    """The exporter's and the informer's figures. Each has a server of its own, with the same events."""
    with ExitStack() as running:
        feed = running.enter_context(Feed(folder, count))
        subject = running.enter_context(Exporter(folder, feed.kubeconfig))
        ours = {READY: subject.cpu_seconds(), "memory when ready, MiB": subject.mebibytes()}
        ours |= _reading(subject, count)
        theirs: Figures = {}
        if with_informer:
            its_feed = running.enter_context(Feed(folder, count))
            informer = running.enter_context(Informer(folder, its_feed.kubeconfig, count))
            theirs[READY] = informer.cpu_seconds()
        # A storm leaves work for the next evaluation, so it comes last.
        for name in (TRICKLE, STORM):
            order, its_order = _ORDERS[name]
            # The machine's speed drifts, so the informer has a turn before the exporter's and one after.
            before = informer.cpu_for_each(its_feed, **its_order) if with_informer else 0
            ours[name] = subject.cpu_for_each(feed, **order) * 1e6
            if with_informer:
                theirs[name] = (before + informer.cpu_for_each(its_feed, **its_order)) / 2 * 1e6
        if with_informer:
            theirs[PEAK] = informer.mebibytes("VmHWM")
        return ours | _under_load(subject, feed, count), theirs


def steady(folder: Path, count: int) -> Figures:
    """With nothing changing, for long enough to include an evaluation."""
    with Feed(folder, count) as feed, Exporter(folder, feed.kubeconfig) as subject:
        figures = {READY: subject.cpu_seconds()}
        before, started = subject.cpu_at_rest(lambda: True), time.monotonic()
        time.sleep(LONGEST_IDLE_SECONDS)
        figures[IDLE] = (subject.cpu_at_rest(lambda: True) - before) / (time.monotonic() - started) * 100
        return figures | evaluation_cost(subject)


def delay(folder: Path, count: int) -> Figures:
    """Each change comes just as the one before it shows, which is the worst moment."""
    with Feed(folder, count) as feed, Exporter(folder, feed.kubeconfig) as subject:
        figures, seconds = {READY: subject.cpu_seconds()}, []
        for _ in range(3):
            started = time.perf_counter()
            # A Workload's times move on with every hundredth event.
            eventually(partial(subject.shows, feed.order(events=100)), PATIENCE, 0.05)
            seconds.append(time.perf_counter() - started)
        return figures | evaluation_cost(subject) | {DELAY: max(seconds)}


def evaluation_cost(subject: Exporter) -> Figures:
    found = re.search(
        r"^kueue_exporter_evaluation_cpu_seconds (\S+)", subject.get("/metrics").text, re.MULTILINE
    )
    return {EVALUATION: float(found[1])} if found else {}


def _under_load(subject: Exporter, feed: Feed, count: int) -> Figures:
    with subject.asked_for("/healthz", pause=0.02) as probes, subject.asked_for("/metrics", clients=10):
        subject.relist(feed)
        subject.take(feed, events=50_000)
    _check_count(subject, count)
    figures = {HEALTHZ: max(probes) * 1000, PEAK: subject.mebibytes("VmHWM")}

    started = time.perf_counter()
    subject.process.send_signal(signal.SIGTERM)
    subject.process.wait()
    return figures | {"SIGTERM to exit, s": time.perf_counter() - started}


def churn(folder: Path, count: int, events: int) -> Figures:
    """Memory while Workloads are deleted and made under ever new names."""
    with Feed(folder, count) as feed, Exporter(folder, feed.kubeconfig) as subject:
        figures = {}
        for fifth in range(1, 6):
            subject.take(feed, events=events // 5, churn=True)
            _check_count(subject, count)
            figures[f"memory after {events * fifth // 5:,} events, MiB"] = subject.mebibytes()
        return figures


def real_server(folder: Path, count: int) -> tuple[Figures, Figures]:
    """The exporter's and the informer's figures against a real kube-apiserver, over TLS."""
    population = Population()
    with Cluster(folder) as cluster, ThreadPoolExecutor(4) as pool:
        cluster.install("kueue-v0.19.2")
        cluster.load(item for item in population.others() if item["kind"] in ("LocalQueue", "ClusterQueue"))
        workloads = [json.loads(population.workload(number, 1)) for number in range(count)]
        list(pool.map(cluster.create, workloads))
        with (
            Exporter(folder, cluster.kubeconfig) as ours,
            Informer(folder, cluster.kubeconfig, count) as theirs,
        ):
            subjects = (ours, theirs)
            results = [{READY: subject.cpu_seconds()} for subject in subjects]
            changed = workloads[: NAMESPACES * 15]
            list(
                pool.map(
                    lambda item: cluster.patch(item, {"spec": {"active": False, "priority": 7}}), changed
                )
            )
            theirs.wait_for_changes(len(changed))
            for item in changed[-8:]:
                path = "/api/v1/workloads/{namespace}/{name}".format_map(item["metadata"])
                eventually(lambda path=path: ours.get(path).json()["priority"] == 7)
            for subject, figures in zip(subjects, results, strict=True):
                figures["CPU for each event, µs"] = (
                    (subject.cpu_seconds() - figures[READY]) / len(changed) * 1e6
                )
            results[0] |= _reading(ours, count)
            for subject, figures in zip(subjects, results, strict=True):
                figures[PEAK] = subject.mebibytes("VmHWM")
            return results[0], results[1]


def latency(folder: Path) -> Figures:
    """From just before a write to a real kube-apiserver until it shows. The worst of ten."""
    with Cluster(folder) as cluster:
        cluster.install("kueue-v0.19.2")
        with Exporter(folder, cluster.kubeconfig) as subject:
            trials = [_latency_trial(cluster, subject, f"trial-{number}") for number in range(10)]
    return {name: max(trial[name] for trial in trials) for name in trials[0]}


def _latency_trial(cluster: Cluster, subject: Exporter, namespace: str) -> Figures:
    def milliseconds(write: Callable[[], object], shown: Callable[[], object]) -> float:
        started = time.perf_counter()
        write()
        eventually(shown, interval=0.002)
        return (time.perf_counter() - started) * 1000

    def codes() -> set[str]:
        return set(subject.scrape().by("workloads", "code", namespace=namespace))

    item = cluster.create(workload("w", namespace=namespace))
    command = [COMMAND, "wait", "w", "-n", namespace, f"--kubeconfig={cluster.kubeconfig}"]
    with Process(command, cluster.folder / "wait.log") as waiting:
        time.sleep(2)
        admission = partial(cluster.set_status, item, {"conditions": admitted()})
        figures = {
            "admission until wait exits, ms": milliseconds(admission, lambda: waiting.process.poll() == 0)
        }
    deactivate = partial(cluster.patch, item, {"spec": {"active": False}})
    figures["update until /metrics, ms"] = milliseconds(deactivate, lambda: codes() == {"deactivated"})
    figures["deletion until /metrics, ms"] = milliseconds(partial(cluster.delete, item), lambda: not codes())
    return figures


def _reading(subject: Exporter, count: int) -> Figures:
    def typical(path: str) -> float:
        return statistics.median(subject.seconds_to_get(path) for _ in range(7))

    _check_count(subject, count)
    scrape = subject.scrape()
    return {
        "groups": len(scrape.series("workloads")),
        "series": len(scrape.samples),
        SCRAPE: typical("/metrics"),
        **{name: typical(path) for name, path in PAGES.items()},
    }


def _check_count(subject: Exporter, count: int) -> None:
    scrape = subject.scrape()
    if (counted := scrape.total("workloads")) != count:
        raise RuntimeError(f"the exporter counts {counted} Workloads of {count}")
    if down := [resource for resource, up in scrape.by("source_up", "resource").items() if not up]:
        raise RuntimeError(f"the exporter cannot see {down}")
