"""Says why a Kueue Workload is not running. The names in `__all__` are the whole public Python interface."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.3.0"
__all__ = [
    "Evidence",
    "ExporterError",
    "FailureRow",
    "Owner",
    "QueueHead",
    "Row",
    "WaitResult",
    "__version__",
    "wait_for",
    "wait_for_admission",
]

if TYPE_CHECKING:
    from kueue_exporter.base.errors import ExporterError
    from kueue_exporter.one_job.wait_progress import WaitResult
    from kueue_exporter.present.rows import Evidence, FailureRow, Owner, QueueHead, Row
    from kueue_exporter.waiting import wait_for, wait_for_admission

_HOMES = {
    "ExporterError": "base.errors",
    **dict.fromkeys(("Evidence", "FailureRow", "Owner", "QueueHead", "Row"), "present.rows"),
    "WaitResult": "one_job.wait_progress",
    **dict.fromkeys(("wait_for", "wait_for_admission"), "waiting"),
}


def __getattr__(name: str) -> object:
    # On first use, so that `--help` does not wait for aiohttp.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
