"""The team of each namespace, from a label of the Namespace."""

from kueue_exporter.base.metrics import Family, Metric
from kueue_exporter.core.settings import Settings
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.kube.namespaces import Namespaces

INFO = Metric(
    "namespace_info",
    ("namespace", "team"),
    "1 for each Namespace, with --team-label. The team is empty where it lacks the label.",
    combine=None,
)


class Teams:
    def __init__(self, settings: Settings, namespaces: Namespaces) -> None:
        self._settings = settings
        self._namespaces = namespaces
        self.stores: tuple[AnyStore, ...] = (namespaces,) if settings.team_label else ()

    def of(self, name: str) -> str:
        if not self.stores:
            return ""
        namespace = self._namespaces.get(name)
        return namespace.labels.get(self._settings.team_label, "") if namespace else ""

    def collect(self) -> Family:
        watched = self._settings.namespaces
        names = (namespace.name for namespace in self._namespaces.records()) if self.stores else ()
        return INFO.of(((name, self.of(name)), 1) for name in names if not watched or name in watched)
