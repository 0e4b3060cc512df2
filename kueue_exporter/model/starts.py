"""When a waiting job is likely to start, as people and scripts see it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from kueue_exporter.base.times import format_time

_UNITS = (("days", 86400, 2), ("h", 3600, 1.5), ("min", 60, 1.5), ("s", 1, 0))


@dataclass(frozen=True)
class Start:
    """Times are RFC 3339."""

    # None where only the range can be trusted.
    estimate: str | None
    earliest: str
    latest: str
    # A sentence on what it rests on.
    basis: str


class Outlook(NamedTuple):
    """Waits in seconds from now, or else why there is no estimate."""

    likely: float | None = 0
    shortest: float = 0
    longest: float = 0
    basis: str = ""
    why_not: str = ""

    def start(self, now: float) -> Start | None:
        if self.why_not:
            return None
        earliest, latest = (format_time(round(now + wait)) for wait in (self.shortest, self.longest))
        estimate = None if self.likely is None else format_time(round(now + self.likely))
        return Start(estimate, earliest, latest, self.basis)

    @property
    def sentence(self) -> str:
        if self.why_not:
            return f"No start estimate: {self.why_not}."
        span = f"{_about(self.shortest)} to {_about(self.longest)}"
        return (
            f"May start in {span}."
            if self.likely is None
            else f"Likely to start in {_about(self.likely)} ({span})."
        )


def _about(seconds: float) -> str:
    """More digits would claim a precision that an estimate does not have."""
    unit, amount = next((unit, seconds / size) for unit, size, least in _UNITS if seconds >= size * least)
    step = 5 if amount >= 20 else 1
    return f"{math.ceil(amount) if amount < 1 else round(amount / step) * step:,} {unit}"
