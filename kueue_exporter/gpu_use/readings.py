"""What Prometheus last said of each Pod's GPUs. It is one input of the Snapshot."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import msgspec

DEFAULT_IDLE_AFTER_SECONDS = 1800


class PodUse(msgspec.Struct, frozen=True, gc=False):
    # The GPUs, MIG instances or partitions that are measured, and that the Pod has to itself.
    devices: int
    # Those with samples across the whole window, and none above zero.
    idle: int = 0
    # All of those have been idle since then, or for longer.
    idle_since: float | None = None
    # From 0 to 1: the mean over its devices and the window.
    utilization: float = 0.0


@dataclass(frozen=True, eq=False)
class Readings:
    # When Prometheus last answered in full. None if it never has.
    read_at: float | None = None
    # By namespace and name. Ask through `of`.
    pods: Mapping[tuple[str, str], PodUse] = field(default_factory=dict)
    # The length of the window, in seconds.
    idle_after: float = DEFAULT_IDLE_AFTER_SECONDS
    # Why use is unknown, as a clause. It can quote Prometheus, so is not for tenants. `pods` is then empty.
    unknown: str | None = None
    unknown_since: float | None = None
    good_until: float = math.inf

    def as_of(self, now: float) -> Self:
        """An evaluation calls this first, so that an old answer reads as unknown and not as idle."""
        if self.unknown or now <= self.good_until:
            return self
        return self.failed("the last answer from Prometheus is too old", self.good_until)

    def failed(self, why: str, now: float) -> Self:
        since = min(now, self.good_until) if self.unknown_since is None else self.unknown_since
        return replace(self, pods={}, unknown=why, unknown_since=since)

    def of(self, namespace: str, name: str, started: float | None) -> PodUse | None:
        """None if it is not measured. Series from before `started` are of an earlier Pod of that name."""
        use = self.pods.get((namespace, name))
        if use is None or use.idle_since is None or started is None or started <= use.idle_since:
            return use
        if self.read_at is not None and started <= self.read_at - self.idle_after:
            return msgspec.structs.replace(use, idle_since=started)
        return PodUse(use.devices, utilization=use.utilization)
