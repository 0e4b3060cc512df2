"""The manual's formula for memory, set against clusters of different shapes."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.overload import running
from benchmarks.pod_server import sizes
from benchmarks.scenarios import PEAK, Figures, evaluation_cost
from benchmarks.shaped_server import QUEUE_RESOURCES, Shape
from benchmarks.subjects import PATIENCE, Exporter
from tests.support.programs import eventually

AT_REST = "memory when all is listed, MiB"
# The cap also counts the threads' stacks, which are hardly touched.
_CAP_ABOVE_THE_LIMIT = 64
_PATHS = ("/metrics", "/", "/queues", "/api/v1/workloads?limit=1000")


def request_mebibytes(workloads: int, shape: Shape) -> float:
    kibibytes = workloads * (1.8 + shape.message_bytes / 1024) + shape.pods + 3 * shape.nodes
    return 110 + (kibibytes + 1.5 * shape.queues * QUEUE_RESOURCES) / 1024


def limit_mebibytes(workloads: int, shape: Shape) -> float:
    """With room for a relist, and for the readers' connections and answers."""
    return 1.25 * request_mebibytes(workloads, shape) + 64


def _wait_for_an_evaluation(subject: Exporter) -> None:
    last = evaluation_cost(subject)
    eventually(lambda: subject.is_alive() and evaluation_cost(subject) != last, PATIENCE, interval=5)


def check(folder: Path, most: int) -> Iterator[tuple[str, Figures, Figures]]:
    """Figures and their ceilings. The peak is after readers, and a relist that changes every Workload."""
    few = most // 10
    cases = {
        "of 3 KB": (few, Shape()),
        "of 50 KB": (few, Shape(padding_bytes=47_000)),
        "with messages of 5 KB": (few, Shape(message_bytes=5000)),
        f"and {most // 20:,} queues of {QUEUE_RESOURCES} resources": (few, Shape(queues=most // 20)),
        f"and {most // 2:,} Pods on {most // 200:,} Nodes": (few, Shape(most // 2, most // 200)),
        f"and {few:,} Pods on {few:,} Nodes": (few, Shape(few, few)),
        "alone": (most, Shape()),
        "and {:,} Pods on {:,} Nodes".format(*sizes(most)): (most, Shape(*sizes(most))),
    }
    for title, (workloads, shape) in cases.items():
        ceilings = {
            AT_REST: round(request_mebibytes(workloads, shape)),
            PEAK: round(limit_mebibytes(workloads, shape)),
        }
        with running(folder, workloads, shape, ceilings[PEAK] + _CAP_ABOVE_THE_LIMIT) as (feed, subject):
            figures = {AT_REST: subject.mebibytes()}
            # A list has the last event's resourceVersion, and one that is known is not read again.
            feed.order(events=1)
            with ThreadPoolExecutor(1) as pool:
                relisting = pool.submit(subject.relist, feed)
                for path in _PATHS:
                    subject.get(path)
                relisting.result()
            _wait_for_an_evaluation(subject)
            for path in _PATHS:
                subject.seconds_to_get(path)
            yield f"{workloads:,} Workloads {title}", figures | {PEAK: subject.mebibytes("VmHWM")}, ceilings
