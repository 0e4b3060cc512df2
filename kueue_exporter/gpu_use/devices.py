"""From the answers about devices to the use of each Pod."""

from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from sys import intern

import msgspec

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import shorten
from kueue_exporter.gpu_use.queries import Labels, State
from kueue_exporter.gpu_use.readings import PodUse

PodKey = tuple[str, str]
_CLUSTER_LABELS = ("cluster", "cluster_id", "cluster_name", "k8s_cluster", "k8s_cluster_name")
_cluster_of = attrgetter(*_CLUSTER_LABELS)
_LONGEST_NAME = 60


class Sample(msgspec.Struct, gc=False):
    metric: Labels
    value: tuple[float, float]


class _Device(msgspec.Struct, gc=False):
    host: str
    # The Pod that has it now.
    pod: PodKey | None = None
    proved: bool = False
    shared: bool = False
    # The first Pod that was seen with it in the window.
    first_pod: PodKey | None = None
    # It has worked, or has been another Pod's.
    disproved: bool = False
    utilization: float = 0.0


class Devices:
    """Takes every answer of `Queries.states`, and then every one of `Queries.work`."""

    def __init__(self) -> None:
        self._devices: dict[int, _Device] = {}
        self._clusters: set[tuple[str, ...]] = set()

    def take_states(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            labels, state = sample.metric, sample.value[1]
            self._clusters.add(_cluster_of(labels))
            device = self._device(labels)
            # With time-slicing, which the next Pod may join at any moment.
            device.shared |= bool(labels.vgpu)
            if (pod := _pod(labels)) is None:
                continue
            device.first_pod = device.first_pod or pod
            device.disproved |= pod != device.first_pod
            if state in (State.CURRENT, State.IDLE):
                device.shared |= device.pod not in (None, pod)
                device.pod = pod
                device.proved |= state == State.IDLE

    def take_work(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            device, mean = self._device(sample.metric), sample.value[1]
            device.disproved = True
            if _pod(sample.metric) != device.pod:
                continue
            if 0 <= mean <= 1:
                device.utilization = max(device.utilization, mean)
            else:
                # NaN, or a driver's value for "not supported".
                device.pod = None

    def check(self) -> None:
        if not self._devices:
            raise ExporterError("Prometheus has no series of dcgm-exporter or AMD's device-metrics-exporter")
        for label, values in zip(_CLUSTER_LABELS, zip(*self._clusters, strict=True), strict=True):
            # AMD's exporter has a cluster_name of its own, which NVIDIA's beside it lacks.
            names = sorted(set(values) - ({""} if label == "cluster_name" else set()))
            if len(names) > 1:
                some = ", ".join(f'{label}="{shorten(name, _LONGEST_NAME)}"' for name in names[:2])
                raise ExporterError(
                    f"Prometheus has GPU series of {len(names)} clusters, such as {some}; "
                    "choose this one with --prometheus.selector"
                )

    def idle_since(self, start: float, earlier: Mapping[int, float]) -> dict[int, float]:
        """For each idle device. `earlier` is the same for a window that reaches into this one."""
        return {
            key: earlier.get(key, start) for key, each in self._held() if each.proved and not each.disproved
        }

    def by_pod(self, idle_since: Mapping[int, float]) -> dict[PodKey, PodUse]:
        pods: dict[PodKey, PodUse] = {}
        for key, device in self._held():
            assert device.pod
            use, since = pods.get(device.pod) or PodUse(0), idle_since.get(key)
            pods[device.pod] = PodUse(
                use.devices + 1,
                use.idle + (since is not None),
                use.idle_since if since is None else max(since, use.idle_since or since),
                (use.utilization * use.devices + device.utilization) / (use.devices + 1),
            )
        # A Pod is on one node, so these are of clusters that no known label tells apart.
        hosts: dict[PodKey, str] = {}
        for device in self._devices.values():
            if device.pod and hosts.setdefault(device.pod, device.host) != device.host:
                pods.pop(device.pod, None)
        return pods

    def _held(self) -> Iterator[tuple[int, _Device]]:
        return ((key, each) for key, each in self._devices.items() if each.pod and not each.shared)

    def _device(self, labels: Labels) -> _Device:
        host = labels.Hostname or labels.exported_hostname or labels.hostname
        # A quarter of the labels' size. Two devices with one hash would read as shared, and so as unknown.
        key = hash((host, labels.UUID, labels.gpu, labels.GPU_I_ID, labels.gpu_id, labels.gpu_partition_id))
        if (device := self._devices.get(key)) is None:
            device = self._devices[key] = _Device(intern(host))
        return device


def _pod(labels: Labels) -> PodKey | None:
    """Where the scrape has labels of the same name, `pod` and `namespace` are the GPU exporter's own."""
    if labels.pod_name and labels.pod_namespace and not labels.exported_pod:
        return intern(labels.pod_namespace), labels.pod_name
    namespace, name = labels.exported_namespace or labels.namespace, labels.exported_pod or labels.pod
    return (intern(namespace), name) if namespace and name else None
