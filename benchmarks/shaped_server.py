"""The stand-in API server, with as many objects of each kind as asked for, and as large.

python -m benchmarks.shaped_server PORT WORKLOADS SHAPE
"""

import json
import sys
from functools import lru_cache
from typing import NamedTuple

from aiohttp import web

from benchmarks.pod_server import Collection, PodServer
from benchmarks.population import CLUSTER_QUEUES, NAMESPACES, JsonObject, Population
from tests.support import kueue

QUEUE_RESOURCES = 16


class Shape(NamedTuple):
    pods: int = 0
    nodes: int = 0
    # ClusterQueues of QUEUE_RESOURCES resources beside the usual ones, each with a LocalQueue.
    queues: int = 0
    # Added to each Workload, as the environment of its containers.
    padding_bytes: int = 0
    # Added to the message of each Workload's first condition, and unlike any other's.
    message_bytes: int = 0
    # That each Workload asks for, under names of its own.
    resources: int = 0
    # That the usual ClusterQueues are in. Only the first has quota of its own.
    cohorts: int = 10


class _Inflated(Population):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        environment = [{"name": f"V{n}", "value": "x" * 975} for n in range(shape.padding_bytes // 1000)]
        requests = {f"example.com/%(name)s-{n}": "1" for n in range(shape.resources)}
        container = {"name": "more", "env": environment, "resources": {"requests": requests}}
        more = b'"containers":[%s,' % json.dumps(container, separators=(",", ":")).encode()
        self._templates = [each.replace(b'"containers":[', more, 1) for each in self._templates]
        if shape.message_bytes:
            message = b'"message":"%s %%(uid)s ' % (b"x" * shape.message_bytes)
            self._templates = [each.replace(b'"message":"', message, 1) for each in self._templates]
        if shape.resources:
            # What Kueue has written of the requests would be read instead.
            self._templates = [each.replace(b'"resourceRequests"', b'"unread"') for each in self._templates]
            self._templates = [each for each in self._templates if b'"admission":' not in each]


def _encoded(item: JsonObject, version: int) -> bytes:
    item["metadata"]["resourceVersion"] = str(version)
    return json.dumps(item, separators=(",", ":")).encode()


def _cohort(number: int, version: int, changes: int) -> bytes:
    """Its quota swings between one that every Workload would fit in, and one that few do."""
    quota = dict.fromkeys(_usual_resources()[1], 1 + changes % 2 * 10**12 + version)
    groups = [kueue.resource_group(**{_usual_resources()[0]: quota})]
    return _encoded(kueue.cohort(f"cohort-{number}", resourceGroups=groups), version)


@lru_cache
def _usual_resources() -> tuple[str, list[str]]:
    model = next(item for item in Population().others() if item["kind"] == "ClusterQueue")
    group = model["spec"]["resourceGroups"][0]
    return group["flavors"][0]["name"], group["coveredResources"]


class ShapedServer(PodServer):
    def __init__(self, workloads: int, shape: Shape) -> None:
        super().__init__(max(workloads, 1000), shape.pods or 1, shape.nodes or 1)
        self._count = workloads
        if shape.padding_bytes or shape.message_bytes or shape.resources:
            self._population = _Inflated(shape)
        elif not shape.pods:
            self._population = Population()
        for plural in ("pods", "jobs") if not shape.pods else ():
            del self._collections[plural]
        if not shape.nodes:
            del self._collections["nodes"]
        self._usual = {
            kind: [item for item in self._others if item["kind"] == kind]
            for kind in ("ClusterQueue", "LocalQueue")
        }
        for number, queue in enumerate(self._usual["ClusterQueue"]):
            queue["spec"]["cohortName"] = f"cohort-{number * shape.cohorts // CLUSTER_QUEUES}"
        self._collections |= {
            "cohorts": Collection(1, _cohort),
            "clusterqueues": Collection(CLUSTER_QUEUES + shape.queues, self._cluster_queue),
            "localqueues": Collection(NAMESPACES + shape.queues, self._local_queue),
        }

    def _cluster_queue(self, number: int, version: int, _changes: int) -> bytes:
        if number < CLUSTER_QUEUES:
            return _encoded(self._usual["ClusterQueue"][number], version)
        names = [kueue.GPU, "cpu", "memory", *(f"example.com/r{n}" for n in range(QUEUE_RESOURCES - 3))]
        groups = [kueue.resource_group(a100=dict.fromkeys(names, 8))]
        queue = kueue.cluster_queue(f"more-{number}", resourceGroups=groups)
        held = [{"name": name, "total": "1", "borrowed": "0"} for name in names]
        queue["status"]["flavorsReservation"] = [{"name": "a100", "resources": held}]
        return _encoded(queue, version)

    def _local_queue(self, number: int, version: int, _changes: int) -> bytes:
        if number < NAMESPACES:
            return _encoded(self._usual["LocalQueue"][number], version)
        name = f"more-{number - NAMESPACES + CLUSTER_QUEUES}"
        return _encoded(kueue.local_queue(name, f"team-{number % NAMESPACES}", name), version)


if __name__ == "__main__":
    port, count = map(int, sys.argv[1:3])
    server = ShapedServer(count, Shape(*json.loads(sys.argv[3])))
    web.run_app(server.app(), host="127.0.0.1", port=port, print=None, access_log=None)
