"""The stand-in API server, with a cluster that is in trouble.

python -m benchmarks.bad_day_server PORT WORKLOADS DAY
"""

import sys
import time
from collections.abc import Iterator

from aiohttp import web

from benchmarks.pod_server import Collection, CollectionServer, stamp, template
from benchmarks.population import CLUSTER_QUEUES, NAMESPACES, JsonObject, format_time
from tests.support import kueue, pods
from tests.support.kueue import GPU, T0

# Seconds after T0: old enough to be a trouble, and new enough for an Event to count.
_BEGAN = int(time.time()) - T0 - 1200
_NODE_CPUS = (96, 128, 192)
_NODES_IN_A_BLOCK = 20
_NAMESPACE = {"namespace": "team-@team@"}
_NO_FIT = (
    kueue.FLAVORS + 'topology "fabric" doesn\'t allow to fit any of 2 pod(s). '
    f'Total nodes: @nodes@; excluded: resource "{GPU}": @nodes@'
)
_WARNINGS = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "FailedPrepareDynamicResources")


def sizes(workloads: int) -> tuple[int, int]:
    """How many Pods and Nodes go with that many Workloads."""
    return workloads * 5 // 2, workloads * 3 // 20


def _pod_spec(day: str) -> JsonObject:
    requests = {"cpu": "@millicores@m", GPU: "1"}
    selector = {"nodeSelector": {"rack": "rack-@job@"}} if day == "own-selector" else {}
    return {
        "containers": [{"name": "main", "image": "trainer:1", "resources": {"requests": requests}}]
    } | selector


def _workload(day: str, admitted: bool) -> bytes:
    pod_set = {"name": "main", "count": "@#count@", "template": {"spec": _pod_spec(day)}}
    if admitted:
        usage = {"cpu": "@usage@m", GPU: "@count@"}
        assignment = {"name": "main", "count": "@#count@", "resourceUsage": usage}
        assignment["flavors"] = dict.fromkeys(usage, "a100")
        admission = {"clusterQueue": "queue-@queue@", "podSetAssignments": [assignment]}
        status = {"conditions": kueue.admitted(_BEGAN), "admission": admission}
    else:
        pod_set["topologyRequest"] = {"required": "block"}
        status = {"conditions": [kueue.pending(_NO_FIT, when=_BEGAN)]}
    metadata = _NAMESPACE | kueue.owned_by("train-@job@")
    spec = {"podSets": [pod_set], "priority": "@#changes@"}
    return template(
        kueue.workload("job-train-@job@", created=_BEGAN, metadata=metadata, spec=spec, status=status)
    )


def _pod(day: str, status: JsonObject, on: str = "", **metadata: object) -> bytes:
    status["conditions"][-1]["lastTransitionTime"] = "@changed@"
    own = {"created": _BEGAN, "metadata": _NAMESPACE | metadata, **_pod_spec(day)}
    return template(pods.pod("train-@job@-@number@", status, on, "train-@job@", **own))


def _node(ready: bool) -> bytes:
    taints = [
        pods.taint("node.kubernetes.io/unreachable", effect=each) for each in ("NoSchedule", "NoExecute")
    ]
    state = {} if ready else {"ready": "Unknown", "taints": taints}
    labels = {"block": "block-@block@"}
    return template(pods.node("node-@node@", "@gpus@", labels=labels, cpu="@cpus@", when=_BEGAN, **state))


class BadDay:
    """Nodes of three sizes, with just the GPUs that the usual Pods fill. Then the day's trouble."""

    def __init__(self, day: str, workloads: int) -> None:
        self._day = day
        self._usual_pods, self.node_count = sizes(workloads)
        # The first jobs are admitted, and share the usual Pods.
        self._usual_jobs = workloads // 2 if day == "topology" else workloads
        self._lost_nodes = self.node_count // 3 if day == "nodes-lost" else 0
        self._lost_pods = _first(self._lost_nodes, self.node_count, self._usual_pods)
        more_jobs = workloads // 10 if day == "nodes-full" else 0
        self.job_count = workloads + more_jobs
        self.pod_count = self._usual_pods + self._lost_pods + more_jobs * 5 // 2
        self.event_count = workloads * 10 if day == "events" else 0

        self._workloads = [_workload(day, admitted) for admitted in (False, True)]
        self._jobs = [
            template(pods.batch_job("train-@job@", not admitted, None, _BEGAN, _NAMESPACE, **_pod_spec(day)))
            for admitted in (False, True)
        ]
        self._nodes = [_node(ready) for ready in (False, True)]
        self._running = _pod(day, pods.running(_BEGAN), "node-@node@")
        self._terminating = _pod(
            day, pods.running(_BEGAN, ready=False), "node-@node@", **pods.deleted(_BEGAN)
        )
        refusal = {
            "own-cpu": "Insufficient cpu",
            "own-selector": "node(s) didn't match Pod's node affinity/selector",
        }.get(day, f"Insufficient {GPU}")
        self._unschedulable = _pod(
            day, pods.unschedulable(f"0/@nodes@ nodes are available: @nodes@ {refusal}.")
        )
        event = pods.event(
            "@reason@", "Pod/train-@job@-@pod@", "timed out for the @number@th time", _BEGAN + 900
        )
        metadata = event["metadata"] | _NAMESPACE | {"name": "event-@number@", "uid": "event-@number@"}
        self._event = template(event | {"type": "Warning", "metadata": metadata})

    def _is_admitted(self, job: int) -> bool:
        return job < self._usual_jobs or self._day != "topology"

    def _of_job(self, job: int) -> dict[str, int]:
        first, after = (_first(each, self._usual_jobs, self._usual_pods) for each in (job, job + 1))
        count, millicores = after - first, 4000
        if not self._is_admitted(job):
            count, millicores = 2, 1000 + job
        elif self._day == "own-cpu":
            millicores = max(_NODE_CPUS) * 1000 + 1 + job
        return {
            "job": job,
            "team": job % NAMESPACES,
            "queue": job % CLUSTER_QUEUES,
            "count": count,
            "millicores": millicores,
            "usage": count * millicores,
            "nodes": self.node_count,
        }

    def workload(self, number: int, version: int, changes: int) -> bytes:
        """Its priority is the number of its changes."""
        model = self._workloads[self._is_admitted(number)]
        return stamp(model, version=version, changes=changes, **self._of_job(number))

    def job(self, number: int, version: int, _changes: int) -> bytes:
        return stamp(self._jobs[self._is_admitted(number)], version=version, **self._of_job(number))

    def pod(self, number: int, version: int, changes: int) -> bytes:
        if number >= self._usual_pods or self._day in ("own-cpu", "own-selector"):
            model = self._unschedulable
        else:
            model = self._terminating if number < self._lost_pods else self._running
        # A replacement belongs to the job of a lost Pod.
        place = number % self._usual_pods if self._lost_pods else number
        return stamp(
            model,
            number=number,
            version=version,
            node=place * self.node_count // self._usual_pods,
            changed=format_time(T0 + _BEGAN + changes),
            **self._of_job(place * self._usual_jobs // self._usual_pods),
        )

    def node(self, number: int, version: int, _changes: int) -> bytes:
        first, after = (_first(each, self.node_count, self._usual_pods) for each in (number, number + 1))
        own = {"gpus": after - first, "cpus": _NODE_CPUS[number % 3], "block": number // _NODES_IN_A_BLOCK}
        return stamp(self._nodes[number >= self._lost_nodes], node=number, version=version, **own)

    def event(self, number: int, version: int, _changes: int) -> bytes:
        turn, pod = divmod(number, self._usual_pods)
        job = self._of_job(pod * self._usual_jobs // self._usual_pods)
        return stamp(self._event, number=number, version=version, pod=pod, reason=_WARNINGS[turn], **job)

    def others(self) -> Iterator[JsonObject]:
        """Quota is never what a job lacks."""
        flavor = pods.flavor(pool="gpu")
        yield flavor
        if self._day == "topology":
            levels = [{"nodeLabel": "block"}, {"nodeLabel": "kubernetes.io/hostname"}]
            yield kueue.kueue_object("Topology", "fabric", {"levels": levels})
            flavor["spec"]["topologyName"] = "fabric"
        groups = [kueue.resource_group(a100={"cpu": 10**9, GPU: self.pod_count})]
        for number in range(CLUSTER_QUEUES):
            cohort = f"cohort-{number // 5}"
            yield kueue.cluster_queue(
                f"queue-{number}", resourceGroups=groups, cohortName=cohort, namespaceSelector={}
            )
        for number in range(NAMESPACES):
            yield pods.core_object("Namespace", f"team-{number}")
            yield kueue.local_queue("main", f"team-{number}", f"queue-{number % CLUSTER_QUEUES}")


def _first(owner: int, owners: int, items: int) -> int:
    """The number of that owner's first item, when items are dealt out evenly and in order."""
    return -(-owner * items // owners)


class BadDayServer(CollectionServer):
    def __init__(self, day: BadDay) -> None:
        super().__init__(day.job_count)
        self._others = list(day.others())
        self._collections = {
            "workloads": Collection(day.job_count, day.workload),
            "jobs": Collection(day.job_count, day.job),
            "pods": Collection(day.pod_count, day.pod),
            "nodes": Collection(day.node_count, day.node),
            "events": Collection(day.event_count, day.event),
        }


if __name__ == "__main__":
    port, count = map(int, sys.argv[1:3])
    server = BadDayServer(BadDay(sys.argv[3], count))
    web.run_app(server.app(), host="127.0.0.1", port=port, print=None, access_log=None)
