"""The stand-in API server, with Pods, Nodes and a Job for each Workload that has one as its owner.

python -m benchmarks.pod_server PORT WORKLOADS
"""

import asyncio
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from aiohttp import web

from benchmarks.population import NAMESPACES, JsonObject, Population, format_time
from benchmarks.server import Server
from tests.support import pods
from tests.support.kueue import GPU, T0

_SNAPSHOT = Path(__file__).parent.parent / "tests/data/recordings/ground-v0.19.2/snapshot.json"
# Seconds after T0. It is later than any admission, since a Pod of an earlier one would not count.
_CREATED = 1_000_000
_POOLS = 10
_BATCH = 50


def sizes(workloads: int) -> tuple[int, int]:
    """How many Pods and Nodes go with that many Workloads."""
    return workloads * 3 // 2, max(workloads // 20, _POOLS)


def template(item: JsonObject) -> bytes:
    """`stamp` fills in each @name@ of the object. A "@#name@" becomes a number."""
    item = item | {"metadata": item["metadata"] | {"resourceVersion": "@version@"}}
    text = json.dumps(item, separators=(",", ":")).replace("%", "%%")
    return re.sub(r"@(\w+)@", r"%(\1)s", re.sub(r'"@#(\w+)@"', r"@\1@", text)).encode()


def _template(item: JsonObject, **metadata: object) -> bytes:
    own = {"uid": "@uid@", "creationTimestamp": format_time(T0 + _CREATED)}
    return template(item | {"metadata": item["metadata"] | own | metadata})


def stamp(template: bytes, **values: object) -> bytes:
    return template % {name.encode(): str(value).encode() for name, value in values.items()}


def _pod_template(pod: JsonObject, status: JsonObject, bound: bool = True) -> bytes:
    # A node has 2 or 3 GPUs free, so one that asks for 8 finds its pool fragmented.
    asks = {"cpu": "1", GPU: "1" if bound else "8"}
    container = pod["spec"]["containers"][0] | {
        "name": "main",
        "resources": {"requests": asks, "limits": asks},
    }
    where = {"nodeName": "node-@node@" if bound else "", "nodeSelector": {"pool": "pool-@pool@"}}
    return _template(
        pod | {"spec": pod["spec"] | where | {"containers": [container]}, "status": status},
        name="of-job-experiment-@owner@-@number@",
        namespace="team-@team@",
        annotations={"kueue.x-k8s.io/workload": "job-experiment-@owner@"},
        ownerReferences=[pod["metadata"]["ownerReferences"][0] | {"name": "of-job-experiment-@owner@"}],
    )


class Objects:
    """Stamped from recorded ones. The Pods are dealt out to the admitted Workloads, 30 to a Node."""

    def __init__(self, workloads: int, pod_count: int, node_count: int) -> None:
        recorded = json.loads(_SNAPSHOT.read_text())["items"]
        job, node = (next(item for item in recorded if item["kind"] == kind) for kind in ("Job", "Node"))
        pod = next(item for item in recorded if item["metadata"].get("generateName") == "oom-")
        self.pod_count, self.node_count = pod_count, node_count
        self._of_jobs, self._admitted = _owners(workloads)
        self._suspended = set(self._of_jobs) - set(self._admitted)
        self.job_count = len(self._of_jobs)
        self.pods_each = max(self.pod_count // len(self._admitted), 1)

        self._running = _pod_template(pod, pods.running(_CREATED))
        self._changed = [_pod_template(pod, each(when=_CREATED)) for each in (pods.waiting, pods.ended)]
        self._faulty = [
            _pod_template(pod, pods.unschedulable(when=_CREATED), bound=False),
            _pod_template(pod, pods.waiting("ImagePullBackOff", "Back-off pulling image", _CREATED)),
        ]
        named = {"name": "of-job-experiment-@owner@", "namespace": "team-@team@"}
        self._jobs = [_template(job | {"spec": job["spec"] | {"suspend": s}}, **named) for s in (False, True)]
        status = node["status"] | {
            "allocatable": node["status"]["allocatable"] | {"cpu": "96", GPU: "32"},
            "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": "@heartbeat@"}],
            # As many as a kubelet reports.
            "images": [
                {"names": [f"registry.example/image@sha256:{n:064}"], "sizeBytes": n} for n in range(50)
            ],
        }
        labels = {"kubernetes.io/hostname": "node-@node@", "pool": "pool-@pool@"}
        self._node = _template(node | {"status": status}, name="node-@node@", labels=labels)

    def pod(self, number: int, version: int, changes: int) -> bytes:
        """Those of two Workloads in a hundred have a fault. A change makes another start anew or succeed."""
        slot = number % len(self._admitted)
        if slot % 100 < len(self._faulty):
            template = self._faulty[slot % 100]
        else:
            template = self._changed[number % 2] if changes % 2 else self._running
        owner, node = self._admitted[slot], number * self.node_count // self.pod_count
        where = {"node": node, "pool": node % _POOLS, "team": owner % NAMESPACES}
        return stamp(template, number=number, owner=owner, uid=f"pod-{number:032}", version=version, **where)

    def node(self, number: int, version: int, changes: int) -> bytes:
        heartbeat = format_time(T0 + _CREATED + 300 * changes)
        own = {"node": number, "pool": number % _POOLS, "uid": f"node-{number:031}"}
        return stamp(self._node, version=version, heartbeat=heartbeat, **own)

    def job(self, number: int, version: int, _changes: int) -> bytes:
        owner = self._of_jobs[number]
        template = self._jobs[owner in self._suspended]
        return stamp(template, owner=owner, team=owner % NAMESPACES, uid=f"job-{owner:032}", version=version)


def _owners(workloads: int) -> tuple[list[int], list[int]]:
    """The numbers of the Workloads that belong to a Job, and of those among them that may have Pods."""
    population, of_jobs, admitted = Population(), list[int](), list[int]()
    # Each run of NAMESPACES Workloads is stamped from one.
    for first in range(0, workloads, NAMESPACES):
        model, run = (
            json.loads(population.workload(first, 1)),
            range(first, min(first + NAMESPACES, workloads)),
        )
        true = {c["type"] for c in model.get("status", {}).get("conditions", ()) if c["status"] == "True"}
        if model["metadata"].get("ownerReferences"):
            of_jobs += run
            admitted += run if "Admitted" in true and "Finished" not in true else ()
    if not admitted:
        raise SystemExit("too few Workloads for any to be admitted: ask for at least 1,000")
    return of_jobs, admitted


class _Gangs(Population):
    """A Workload that holds quota needs its share of the Pods, so that a Pod's change matters to it."""

    def __init__(self, pods_each: int) -> None:
        super().__init__()
        self._templates = [
            re.sub(rb'"count":\d+', b'"count":%d' % pods_each, each) if b'"admission":' in each else each
            for each in self._templates
        ]


class Collection:
    """Event number N changes object N, modulo their count, and has the resourceVersion N + 2."""

    def __init__(self, count: int, stamp: Callable[[int, int, int], bytes]) -> None:
        self._count, self._stamp = count, stamp
        self._events = 0
        self._changed = asyncio.Event()

    def change(self, events: int) -> None:
        self._events += events
        self._changed.set()

    def items(self) -> Iterator[bytes]:
        return (self._stamp(number, 1, 0) for number in range(self._count))

    async def list(self, request: web.Request, response: web.StreamResponse) -> None:
        first = int(request.query.get("continue", 0))
        last = min(first + int(request.query.get("limit", self._count)), self._count)
        more = b"%d" % last if last < self._count else b""
        # An older version than the watch has reached would look like a restored etcd.
        head = b'{"metadata":{"resourceVersion":"%d","continue":"%s"},"items":['
        await response.write(head % (self._events + 1, more))
        for start in range(first, last, _BATCH):
            items = (self._stamp(number, 1, 0) for number in range(start, min(start + _BATCH, last)))
            await response.write(b"," * (start > first) + b",".join(items))
        await response.write(b"]}")

    async def watch(self, request: web.Request, response: web.StreamResponse) -> None:
        sent = int(request.query["resourceVersion"]) - 1
        while True:
            while sent >= self._events:
                self._changed.clear()
                await self._changed.wait()
            batch = range(sent, min(sent + _BATCH, self._events))
            items = (self._stamp(n % self._count, n + 2, n // self._count + 1) for n in batch)
            await response.write(b"".join(b'{"type":"MODIFIED","object":%s}\n' % item for item in items))
            sent = batch.stop
            await asyncio.sleep(0)


class CollectionServer(Server):
    _collections: dict[str, Collection]

    async def _control(self, request: web.Request) -> web.Response:
        """Also takes a collection's name, such as `pods`: how many events to send of it."""
        for plural, collection in self._collections.items():
            collection.change((await request.json()).get(plural, 0))
        return await super()._control(request)

    async def _collection(self, request: web.Request) -> web.StreamResponse:
        collection = self._collections.get(request.match_info["plural"])
        if collection is None:
            return await super()._collection(request)
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        with suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(int(request.query.get("timeoutSeconds", 3600))):
                await (collection.watch if "watch" in request.query else collection.list)(request, response)
        return response


class PodServer(CollectionServer):
    def __init__(self, workloads: int, pod_count: int, node_count: int) -> None:
        super().__init__(workloads)
        objects = Objects(workloads, pod_count, node_count)
        self._population = _Gangs(objects.pods_each)
        self._collections = {
            "pods": Collection(objects.pod_count, objects.pod),
            "nodes": Collection(objects.node_count, objects.node),
            "jobs": Collection(objects.job_count, objects.job),
        }


if __name__ == "__main__":
    port, count = map(int, sys.argv[1:])
    web.run_app(
        PodServer(count, *sizes(count)).app(), host="127.0.0.1", port=port, print=None, access_log=None
    )
