"""What the flags decide."""

from dataclasses import dataclass, field

from kueue_exporter.kube.resource import Resource

KUEUE_NAMESPACE = "kueue-system"


@dataclass(frozen=True)
class PodsReadyTimeouts:
    """Kueue's `waitForPodsReady` settings in seconds. They are not on the Workload."""

    start: float | None = None
    recovery: float | None = None


@dataclass(frozen=True)
class Settings:
    namespaces: tuple[str, ...] = ()
    selector: str = ""
    timeouts: PodsReadyTimeouts = field(default_factory=PodsReadyTimeouts)
    kueue_namespace: str = KUEUE_NAMESPACE
    # Whether to read Pods, Nodes, Events and Jobs. None: each of them if permitted.
    pods: bool | None = None
    # Where to read them, if not in `namespaces`.
    pod_namespaces: tuple[str, ...] = ()
    # Also hold the Jobs that need no Workload, so as to say why one of them has none.
    every_job: bool = False
    # Kinds of job to watch besides those that Kueue itself knows.
    job_kinds: tuple[Resource, ...] = ()
    # The namespaces of the manifests that `check` was given.
    checking: tuple[str, ...] = ()
    # Read all that a changed queue could come to need, for `plan`.
    planning: bool = False
    max_groups: int = 10000
    max_named_workloads: int = 1000
    # In each metric family, unless the two limits above call for more.
    max_series: int = 30000
    team_label: str = ""
    # Empty means the accelerators.
    accounting_resources: frozenset[str] = frozenset()
    scrape_interval: float = 30
