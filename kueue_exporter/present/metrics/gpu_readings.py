"""Whether GPU use is known."""

from kueue_exporter.base.metrics import Family, Metric
from kueue_exporter.gpu_use.readings import Readings

KNOWN = Metric("gpu_use_known", (), "With --prometheus: 1 while it gives current and whole GPU metrics.")
UNKNOWN_SINCE = Metric(
    "gpu_use_unknown_since_timestamp_seconds", (), "Since when GPU use is unknown. Absent while it is known."
)
METRICS = (KNOWN, UNKNOWN_SINCE)


def collect_readings(readings: Readings | None, now: float) -> list[Family]:
    if readings is None:
        return []
    readings = readings.as_of(now)
    since = readings.unknown_since
    return [
        KNOWN.of([((), int(not readings.unknown))]),
        UNKNOWN_SINCE.of([] if since is None else [((), int(since))]),
    ]
