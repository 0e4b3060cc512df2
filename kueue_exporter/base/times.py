"""Timestamps and durations, as Kubernetes writes them and as people read them."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h|d)")


Clock = Callable[[], float]


def wall_clock() -> float:
    return time.time()


@lru_cache(maxsize=4096)
def parse_time(text: str) -> int | None:
    """Seconds since the epoch. None for an absent or unreadable time, and for Go's zero time."""
    try:
        moment = datetime.fromisoformat(text)
        seconds = int((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())
    except ValueError:
        return None
    return seconds if seconds > 0 else None


def format_time(seconds: float) -> str:
    latest = 253402300799  # The end of the year 9999, past which RFC 3339 has no form.
    return datetime.fromtimestamp(min(seconds, latest), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `1h30m` or a bare number."""
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if not text or _PART.sub("", text):
        raise ValueError(f"{text!r} is not a duration such as 30s, 5m or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))


def parse_since(text: str, now: float) -> int:
    """A time, or a duration that ends now."""
    moment = parse_time(text) if "-" in text else None
    return moment or int(max(now - parse_duration(text), 0))


def format_age(seconds: float) -> str:
    """The two largest units, as in `3h12m`."""
    minutes, seconds = divmod(max(int(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours}h" if hours else f"{days}d"
    if hours:
        return f"{hours}h{minutes}m" if minutes else f"{hours}h"
    return f"{minutes}m" if minutes else f"{seconds}s"
