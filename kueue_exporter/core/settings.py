"""What the flags decide."""

from dataclasses import dataclass, field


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
    kueue_namespace: str = "kueue-system"
    max_groups: int = 10000
    max_named_workloads: int = 1000
