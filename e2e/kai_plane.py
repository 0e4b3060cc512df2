"""A real KAI Scheduler beside a real API server and kube-controller-manager, all on loopback."""

import contextlib
import os
from collections import Counter
from pathlib import Path

import yaml

from e2e.control_plane import Plane
from tests.support.cluster import Cluster
from tests.support.programs import Process, eventually, free_port, program

_UNUSED = ["--metrics-bind-address=0", "--health-probe-bind-address=0"]
_NOT_PREEMPTIBLE = 100
PRIORITIES = {"train": 50, "build-preemptible": 75, "build": 100}
POD_GROUPS = "/apis/scheduling.run.ai/v2alpha2"


class KaiPlane(Plane):
    def __init__(self, folder, binaries, definitions):
        self.folder, self._binaries = Path(folder), binaries
        self._definitions = [yaml.load(p.read_text(), yaml.CSafeLoader) for p in definitions.glob("*.yaml")]

    @contextlib.contextmanager
    def running(self):
        with contextlib.ExitStack() as stack:
            flags = "--disable-admission-plugins=TaintNodesByCondition,ServiceAccount"
            self.cluster = cluster = stack.enter_context(Cluster(self.folder, flags))
            cluster.install_definitions(self._definitions)
            eventually(self._is_discovered, 120, 0.5)
            for name, value in PRIORITIES.items():
                kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
                cluster.create(kind | {"metadata": {"name": name}, "value": value})
            manager = [program("kube-controller-manager"), f"--kubeconfig={cluster.kubeconfig}"]
            manager += ["--leader-elect=false", "--secure-port=0", "--controllers=job,garbagecollector"]
            stack.enter_context(Process(manager, self.folder / "manager.log"))
            listening = [f"--listen-address=127.0.0.1:{free_port()}", f"--plugin-server-port={free_port()}"]
            programs = {
                "scheduler": listening,
                "podgrouper": _UNUSED,
                "binder": _UNUSED,
                "queuecontroller": ["--enable-webhook=false", "--metrics-listen-address=0"],
            }
            if (self._binaries / "podgroupcontroller").exists():
                programs["podgroupcontroller"] = [*_UNUSED, "--enable-podgroup-webhook=false"]
            else:
                stack.enter_context(self.watching("/api/v1/pods", self._count_requests))
            environment = os.environ | {"KUBECONFIG": str(cluster.kubeconfig)}
            self.programs = [
                stack.enter_context(
                    Process([self._binaries / name, *more], self.folder / f"{name}.log", environment)
                )
                for name, more in programs.items()
            ]
            bound = "status.phase!=Failed,spec.nodeName!="
            stack.enter_context(self.watching("/api/v1/pods", self._play_kubelet, fieldSelector=bound))
            yield self

    def until(self, check, timeout=90):
        def while_kai_runs():
            for each in self.programs:
                if each.process.poll() is not None:
                    raise RuntimeError(f"{each.command[0]} exited:\n{each.log[-3000:]}")
            return check()

        return eventually(while_kai_runs, timeout, 0.5)

    def _count_requests(self, _, pod):
        """Stands in for podgroupcontroller, for Pods that ask for whole GPUs and nothing else."""
        namespace, name = pod["metadata"]["namespace"], _group_of(pod)
        if not name:
            return
        requested, allocated = Counter(), Counter()
        for each in self.cluster.request("GET", f"/api/v1/namespaces/{namespace}/pods")["items"]:
            if _group_of(each) == name and each["status"]["phase"] in ("Pending", "Running"):
                asked = {
                    key: int(n) for key, n in each["spec"]["containers"][0]["resources"]["requests"].items()
                }
                requested.update(asked)
                allocated.update(asked if each["spec"].get("nodeName") else {})
        path = f"{POD_GROUPS}/namespaces/{namespace}/podgroups/{name}"
        # It may be gone by now.
        with contextlib.suppress(AssertionError):
            priority = PRIORITIES[self.cluster.request("GET", path)["spec"]["priorityClassName"]]
            guaranteed = allocated if priority >= _NOT_PREEMPTIBLE else {}
            counts = {"requested": requested, "allocated": allocated, "allocatedNonPreemptible": guaranteed}
            status = {
                field: {key: str(n) for key, n in each.items()} or None for field, each in counts.items()
            }
            patch = {"status": {"resourcesStatus": status}}
            self.cluster.request("PATCH", f"{path}/status", patch, "application/merge-patch+json")


def _group_of(pod):
    return pod["metadata"].get("annotations", {}).get("pod-group-name")
