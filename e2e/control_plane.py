"""A real Kueue beside a real API server, kube-controller-manager and kube-scheduler, all on loopback."""

import base64
import contextlib
import json
import os
import shutil
import threading
from pathlib import Path

import requests
import yaml

from tests.support.cluster import Cluster
from tests.support.programs import Process, eventually, free_port, program

GROUP = "kueue.x-k8s.io"
# Not the default, so that every run shows that the exporter finds the Lease.
KUEUE_NAMESPACE = "openshift-kueue-operator"
LEASE = "c1f6bfd2.kueue.x-k8s.io"
MAPPED_DEVICE_CLASS, MAPPED_DEVICES = "mapped.example.com", "example.com/device"
# Kueue has no setting for this path.
_METRICS_CERTIFICATES = Path("/etc/kueue/metrics/certs")
_CONTROLLERS = "job,deployment,replicaset,garbagecollector,resourcequota,podgc,persistentvolume-binder"
_CONTROLLERS += ",ttl-after-finished"


class Plane:
    """What is the same beside any scheduler. It needs a `cluster` and `_definitions`."""

    def _is_discovered(self):
        """A controller exits if discovery, which lags, lacks one of its kinds."""
        accept = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
        groups = self.cluster.session.get(f"{self.cluster.url}/apis", headers=accept, timeout=30).json()[
            "items"
        ]
        served = {
            (group["metadata"]["name"], resource["responseKind"]["kind"], version["version"])
            for group in groups
            for version in group["versions"]
            for resource in version.get("resources", ())
        }
        specs = (crd["spec"] for crd in self._definitions)
        return served >= {
            (spec["group"], spec["names"]["kind"], version["name"])
            for spec in specs
            for version in spec["versions"]
            if version["storage"]
        }

    @contextlib.contextmanager
    def watching(self, path, on_event, **query):
        def follow():
            while not stop.wait(0.1):
                with (
                    contextlib.suppress(requests.RequestException),
                    self.cluster.session.get(
                        self.cluster.url + path, params=query | {"watch": "true"}, stream=True
                    ) as watch,
                ):
                    for event in map(json.loads, watch.iter_lines(chunk_size=None)):
                        if stop.is_set():
                            return
                        if event["type"] != "ERROR":
                            on_event(event["type"], event["object"])

        stop = threading.Event()
        threading.Thread(target=follow, daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _play_kubelet(self, change, pod):
        """A bound Pod starts at once unless its image is `missing`, and stops only when it is killed."""
        if change == "DELETED":
            return
        status = _status_of(pod)
        if status["phase"] != pod["status"]["phase"] or "containerStatuses" not in pod["status"]:
            # It may be gone by now.
            with contextlib.suppress(AssertionError):
                self.cluster.set_status(pod, status)


class ControlPlane(Plane):
    hooked = frozenset({"workload", "clusterqueue", "resourceflavor", "cohort", "job", "pod", "deployment"})
    gates = "VisibilityOnDemand=false,TopologyAwareScheduling=true"

    def __init__(self, folder, binary, components):
        self.folder, self._binary, self._components = Path(folder), binary, Path(components)
        paths = sorted((self._components / "crd/bases").glob("*.yaml"))
        self._definitions = [yaml.load(path.read_text(), yaml.CSafeLoader) for path in paths]
        self._versions = {
            crd["spec"]["names"]["kind"]: next(v["name"] for v in crd["spec"]["versions"] if v["storage"])
            for crd in self._definitions
        }
        self.is_v1beta1 = self._versions["Workload"] == "v1beta1"
        self._webhook_port, self._health_port = free_port(), free_port()

    def api_version(self, kind):
        return f"{GROUP}/{self._versions[kind]}"

    @contextlib.contextmanager
    def running(self):
        with contextlib.ExitStack() as stack:
            flags = "--disable-admission-plugins=TaintNodesByCondition"
            self.cluster = cluster = stack.enter_context(Cluster(self.folder, flags))
            cluster.install_definitions(self._definitions)
            eventually(self._is_discovered, 120, 0.5)
            self.kueue = stack.enter_context(self._start_kueue())
            common = [f"--kubeconfig={cluster.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
            common += ["--kube-api-qps=300", "--kube-api-burst=500"]
            for name, *more in (
                ["kube-controller-manager", f"--controllers={_CONTROLLERS}"],
                ["kube-scheduler"],
            ):
                stack.enter_context(Process([program(name), *common, *more], self.folder / f"{name}.log"))
            self.wait_for_kueue()
            self._register_webhooks()
            bound = "status.phase!=Failed,spec.nodeName!="
            stack.enter_context(self.watching("/api/v1/pods", self._play_kubelet, fieldSelector=bound))
            yield self

    def wait_for_kueue(self):
        ready = f"http://127.0.0.1:{self._health_port}/readyz"
        self.kueue.wait_until(lambda: self.cluster.session.get(ready, timeout=10).ok, 300)

    @contextlib.contextmanager
    def waiting_for_pods_ready(self, **settings):
        """With Kueue restarted on these settings, and on its usual ones afterwards."""
        try:
            self.restart_kueue(**settings)
            yield
        finally:
            self.restart_kueue()

    def restart_kueue(self, **pods_ready):
        self.kueue.kill()
        # Or the new leader would wait for it to run out.
        lease = f"/apis/coordination.k8s.io/v1/namespaces/{KUEUE_NAMESPACE}/leases/{LEASE}"
        self.cluster.request("PATCH", lease, {"spec": {"holderIdentity": ""}}, "application/merge-patch+json")
        config_map = self._write_configuration(pods_ready)
        self.cluster.patch(config_map, config_map)
        self.kueue.start()
        self.wait_for_kueue()

    def _start_kueue(self):
        certificate, key = self.cluster.authority.issue("tls")
        if not (_METRICS_CERTIFICATES / key.name).exists():
            _METRICS_CERTIFICATES.mkdir(parents=True, exist_ok=True)
            for path in (certificate, key):
                shutil.copy(path, _METRICS_CERTIFICATES)
        self.cluster.create(self._write_configuration({}))
        gates = f"--feature-gates={self.gates}"
        return Process(
            [self._binary, f"--config={self.folder / 'kueue.yaml'}", gates],
            self.folder / "kueue.log",
            os.environ | {"KUBECONFIG": str(self.cluster.kubeconfig)},
        )

    def _write_configuration(self, pods_ready):
        """Returns the ConfigMap that would hold the file."""
        text = yaml.safe_dump(self._configuration(pods_ready))
        (self.folder / "kueue.yaml").write_text(text)
        metadata = {"name": "kueue-manager-config", "namespace": KUEUE_NAMESPACE}
        data = {"controller_manager_config.yaml": text}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}

    def _configuration(self, pods_ready):
        # In v0.12 the first PodsReady condition can race with the scheduler's verdict, which is then lost.
        enable = {"enable": bool(pods_ready)} if self.is_v1beta1 else {}
        mapping = {"name": MAPPED_DEVICES, "deviceClassNames": [MAPPED_DEVICE_CLASS]}
        return {
            "apiVersion": f"config.{self.api_version('Workload')}",
            "kind": "Configuration",
            "namespace": KUEUE_NAMESPACE,
            "health": {"healthProbeBindAddress": f"127.0.0.1:{self._health_port}"},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": "127.0.0.1", "port": self._webhook_port, "certDir": str(self.folder)},
            "leaderElection": {
                "leaderElect": True,
                "resourceName": LEASE,
                "resourceNamespace": KUEUE_NAMESPACE,
                "leaseDuration": "40s",
                "renewDeadline": "35s",
                "retryPeriod": "2s",
            },
            "internalCertManagement": {"enable": False},
            "clientConnection": {"qps": 300, "burst": 500},
            "integrations": {"frameworks": ["batch/job", "pod", "deployment"]},
            "waitForPodsReady": {"timeout": "1h", "blockAdmission": False, **enable, **pods_ready},
            **({} if self.is_v1beta1 else {"resources": {"deviceClassMappings": [mapping]}}),
        }

    def _register_webhooks(self):
        authority = base64.b64encode(self.cluster.authority.path.read_bytes()).decode()
        for document in yaml.safe_load_all((self._components / "webhook/manifests.yaml").read_text()):
            # Their names are like mjob.kb.io and vjob.kb.io.
            document["webhooks"] = [
                w for w in document["webhooks"] if w["name"][1:].split(".")[0] in self.hooked
            ]
            for webhook in document["webhooks"]:
                url = f"https://127.0.0.1:{self._webhook_port}{webhook['clientConfig']['service']['path']}"
                webhook["clientConfig"] = {"url": url, "caBundle": authority}
            self.cluster.create(document)
        flavor = {"apiVersion": self.api_version("ResourceFlavor"), "kind": "ResourceFlavor"}
        path = f"/apis/{flavor['apiVersion']}/resourceflavors?dryRun=All"
        probe = flavor | {"metadata": {"name": "probe"}}
        eventually(lambda: self.cluster.request("POST", path, probe)["metadata"].get("finalizers"), 120)


def _status_of(pod):
    if pod["metadata"].get("deletionGracePeriodSeconds") == 0:
        return {"phase": "Failed"}
    container = pod["spec"]["containers"][0]
    runs = container["image"] != "missing"
    state = {"waiting": {"reason": "ImagePullBackOff", "message": 'Back-off pulling image "missing"'}}
    of_container = {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0}
    return {
        "phase": "Running" if runs else "Pending",
        "conditions": [{"type": "PodScheduled", "status": "True"}, {"type": "Ready", "status": str(runs)}],
        "containerStatuses": [
            of_container | {"ready": runs, "state": {"running": {}} if runs else state, "lastState": {}}
        ],
    }
