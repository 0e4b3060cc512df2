"""The queries for GPU use: two for each vendor, with one series in each answer for a device and its Pod."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import msgspec

# A sample is late when the last one is older than this many of the series' mean intervals.
_LATE_AFTER_INTERVALS = 2.5
# Gaps are looked for once a minute, within these bounds for a window.
_FEWEST_STEPS, _MOST_STEPS = 30, 240
_FEWEST_SAMPLES = 3


class Labels(msgspec.Struct, gc=False):
    """All others come from the scrape or tell parts of a device apart, and are merged."""

    pod: str = ""
    namespace: str = ""
    exported_pod: str = ""
    exported_namespace: str = ""
    pod_name: str = ""
    pod_namespace: str = ""
    hostname: str = ""
    Hostname: str = ""
    exported_hostname: str = ""
    gpu: str = ""
    UUID: str = ""
    GPU_I_ID: str = ""
    vgpu: str = ""
    gpu_id: str = ""
    gpu_partition_id: str = ""
    cluster: str = ""
    cluster_id: str = ""
    cluster_name: str = ""
    k8s_cluster: str = ""
    k8s_cluster_name: str = ""


class State(IntEnum):
    # It has samples in the window, but none of late.
    ENDED = 0
    CURRENT = 1
    IDLE = 2


class Gauge(NamedTuple):
    matchers: str
    full: int = 100


class Vendor(NamedTuple):
    # Zeros in any one prove a device idle, unless another shows work. The best measure of use is first.
    gauges: tuple[Gauge, ...]
    # These can only show work.
    other_engines: tuple[Gauge, ...] = ()


_NVIDIA = Vendor(
    (
        Gauge('__name__="DCGM_FI_PROF_GR_ENGINE_ACTIVE"', full=1),
        # On MIG it is 0 whatever runs.
        Gauge('__name__="DCGM_FI_DEV_GPU_UTIL",GPU_I_ID=""'),
    ),
    (Gauge('__name__="DCGM_FI_DEV_ENC_UTIL"'), Gauge('__name__="DCGM_FI_DEV_DEC_UTIL"')),
)
_AMD = Vendor(
    (
        Gauge('__name__=~"[^:]*gpu_gfx_busy_instantaneous"'),
        # It says nothing of any partition but the first.
        Gauge('__name__=~"[^:]*gpu_gfx_activity",gpu_partition_id!~"[1-9].*"'),
    )
)
VENDORS = _NVIDIA, _AMD
_BY = f"by({','.join(Labels.__struct_fields__)})"


@dataclass(frozen=True)
class Queries:
    at: int
    window: int
    selector: str = ""

    def states(self, vendor: Vendor) -> str:
        """The best State among a device's series, so that a gap in one replica is made good by another."""
        tests = (State.IDLE, self._idle), (State.CURRENT, self._current), (State.ENDED, self._samples)
        each = (
            f"({test(self._series(gauge))})*0+{state:d}" for state, test in tests for gauge in vendor.gauges
        )
        return f"max {_BY}({' or '.join(each)})"

    def work(self, vendor: Vendor) -> str:
        """The mean use from 0 to 1, where any sample is other than zero."""
        means = (
            f"avg {_BY}(avg_over_time({self._series(gauge)}[{self.window}s]))/{gauge.full}!=0"
            for gauge in vendor.gauges + vendor.other_engines
        )
        return " or ".join(means)

    def _idle(self, series: str) -> str:
        """A failed scrape ends a series. An outage of Prometheus does not, and shows as an old sample."""
        length, end = self.window * 1000, self.at * 1000
        step = length // min(max(self.window // 60, _FEWEST_STEPS), _MOST_STEPS)
        # Steps fall on multiples of their length. Only Prometheus 2 would take one on the window's edge.
        steps, each_step = end // step - (end - length + 1) // step, f"[{length - 1}ms:{step}ms]"
        return " and ".join(
            (
                f"sum_over_time({series}[{self.window}s])==0",
                f"{self._samples(series)}>={_FEWEST_SAMPLES}",
                f"{series} offset {self.window}s",
                f"count_over_time({series}{each_step})>={steps}",
                f"max_over_time((time()-timestamp({series})){each_step})<={self._late_after(series)}",
                self._current(series),
            )
        )

    def _current(self, series: str) -> str:
        return f"time()-timestamp({series})<={self._late_after(series)}"

    def _late_after(self, series: str) -> str:
        return f"clamp_max({_LATE_AFTER_INTERVALS * self.window}/{self._samples(series)},{self.window / 2})"

    def _samples(self, series: str) -> str:
        return f"count_over_time({series}[{self.window}s])"

    def _series(self, gauge: Gauge) -> str:
        return f"{{{','.join(filter(None, (gauge.matchers, self.selector)))}}}"
