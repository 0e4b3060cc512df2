"""All that is known of the cluster at one moment. It is the only input of an evaluation besides memory."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from kueue_exporter.gpu_use.readings import Readings
from kueue_exporter.kube.informer.objects import AnyObjects, Objects, SourceHealth
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.kube.namespaces import Namespace
from kueue_exporter.model.settings import Settings
from kueue_exporter.nodes.sources import ClusterObjects
from kueue_exporter.schedulers.kai.sources import KaiObjects
from kueue_exporter.schedulers.kaiwo.sources import KaiwoObjects
from kueue_exporter.schedulers.kueue.sources import KueueObjects
from kueue_exporter.state.endings import Noted


@dataclass(frozen=True)
class Snapshot:
    settings: Settings
    cluster: ClusterObjects
    kueue: KueueObjects
    # None where it is turned off.
    kai: KaiObjects | None
    kaiwo: KaiwoObjects | None
    namespaces: Objects[Namespace]
    # The health of each resource that is being read.
    sources: tuple[AnyObjects, ...]
    endings: tuple[Noted, ...] = ()
    # None where no Prometheus is given.
    gpu_use: Readings | None = None

    def namespace_names(self) -> set[str]:
        return namespaces_in(self.sources)

    def team_of(self, namespace: str) -> str:
        label = self.settings.team_label
        found = self.namespaces.get(namespace) if label else None
        return found.labels.get(label, "") if found else ""


def namespaces_in(sources: Collection[AnyStore | AnyObjects]) -> set[str]:
    """Those that we hold any object of, or were told to watch."""
    held = {namespace for source in sources for namespace, _ in source.names()}
    return held.union(*(source.health for source in sources)) - {""}


def declined_note(sources: Iterable[SourceHealth]) -> str | None:
    """A sentence on the optional sources that we may not read, if there are any."""
    names = dict.fromkeys(source.resource.plural for source in sources if source.declined)
    if not names:
        return None
    more = "why admitted jobs do not run, and which jobs have no Workload" if "pods" in names else "more"
    return f"No permission to read {', '.join(names)}. With it, the exporter could tell {more}."
