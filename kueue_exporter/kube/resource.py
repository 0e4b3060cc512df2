"""Which objects to read."""

from dataclasses import dataclass

from kueue_exporter.kube.meta import Meta

ALL_NAMESPACES = ""


@dataclass(frozen=True)
class Resource:
    group: str
    plural: str
    kind: str
    # Best first. A served version that is not named here is tried last.
    versions: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def group_path(self) -> str:
        return f"/apis/{self.group}" if self.group else "/api"

    def path(self, version: str, namespace: str) -> str:
        within = f"/namespaces/{namespace}" if namespace else ""
        return f"{self.group_path}/{version}{within}/{self.plural}"


@dataclass(frozen=True)
class Scope:
    """The part of a resource to read. Empty means all of it."""

    namespaces: tuple[str, ...] = ()
    name: str = ""
    # Only an API server applies these; objects from files and the demo are not filtered by them.
    label_selector: str = ""
    field_selector: str = ""

    def contains(self, metadata: Meta) -> bool:
        in_namespace = not self.namespaces or metadata.namespace in self.namespaces
        return in_namespace and self.name in ("", metadata.name)


EVERYTHING = Scope()
