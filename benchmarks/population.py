"""Any number of Workloads, stamped from those of a recording."""

import copy
import json
import re
import time
from functools import lru_cache
from pathlib import Path
from typing import Any

from kueue_exporter.demo import kai, kaiwo

JsonObject = dict[str, Any]
NAMESPACES, CLUSTER_QUEUES = 200, 50
API_VERSION = "kueue.x-k8s.io/v1beta2"
_SNAPSHOT = Path(__file__).parent.parent / "tests/data/recordings/kueue-v0.19.2/snapshot.json"
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
_EPOCH = 1_790_000_000


def format_time(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _template(workload: JsonObject) -> bytes:
    workload = copy.deepcopy(workload)
    metadata = workload["metadata"]
    metadata |= {"name": "@name@", "namespace": "@namespace@", "uid": "@uid@", "resourceVersion": "@version@"}
    for owner in metadata.get("ownerReferences", ()):
        owner["name"] = "of-@name@"
    if admission := workload.get("status", {}).get("admission"):
        admission["clusterQueue"] = "@queue@"
    text = _TIME.sub("@time@", json.dumps(workload, separators=(",", ":"))).replace("%", "%%")
    return re.sub(r"@(name|namespace|uid|version|queue|time)@", r"%(\1)s", text).encode()


@lru_cache(maxsize=1024)
def _time(seconds: int) -> bytes:
    return format_time(_EPOCH + seconds).encode()


def unlike(workload: bytes, number: int) -> bytes:
    """The same diagnosis, from conditions, amounts and preemptors that no other Workload has."""
    for before in (b'"observedGeneration":', b"(UID: "):
        workload = workload.replace(before, b"%s%d" % (before, number + 1))
    return workload.replace(b" more needed", b"%d more needed" % number)


class Population:
    def __init__(self) -> None:
        self._recorded = json.loads(_SNAPSHOT.read_text())["items"]
        self._templates = [_template(item) for item in self._recorded if item["kind"] == "Workload"]

    def workload(self, number: int, version: int, changes: int = 0) -> bytes:
        """Each change gives it the state of another recorded Workload, so that it moves to another group."""
        namespace = number % NAMESPACES
        return self._templates[(number // NAMESPACES + changes) % len(self._templates)] % {
            b"name": b"job-experiment-%d" % number,
            b"namespace": b"team-%d" % namespace,
            b"uid": b"%08x-0000-4000-8000-000000000000" % number,
            b"version": b"%d" % version,
            b"queue": b"queue-%d" % (namespace % CLUSTER_QUEUES),
            b"time": _time(number // 3 + version // 100),
        }

    def others(self) -> list[JsonObject]:
        """Queues, a fifth of them StrictFIFO and all in cohorts, and the demo's Kaiwo and KAI."""
        model = next(item for item in self._recorded if item["metadata"]["name"] == "research")
        found = kaiwo.objects(int(time.time()), 0) + kai.objects(int(time.time()), 0)
        for number in range(CLUSTER_QUEUES):
            strategy = "BestEffortFIFO" if number % 5 else "StrictFIFO"
            spec = model["spec"] | {"cohortName": f"cohort-{number // 5}", "queueingStrategy": strategy}
            found.append(model | {"metadata": {"name": f"queue-{number}"}, "spec": spec})
        for number in range(NAMESPACES):
            metadata = {"name": "main", "namespace": f"team-{number}"}
            spec = {"clusterQueue": f"queue-{number % CLUSTER_QUEUES}"}
            found.append(
                {"apiVersion": API_VERSION, "kind": "LocalQueue", "metadata": metadata, "spec": spec}
            )
        return found
