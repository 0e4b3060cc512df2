"""One copy in memory of a name, or a small record, that many records hold."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import TYPE_CHECKING, AnyStr, TypeVar

H = TypeVar("H", bound=Hashable)
T = TypeVar("T")
# A backlog repeats a few short requests and messages. Long ones would make the caches themselves a burden.
LONGEST_CACHED = 2048


def _itself(value: H) -> H:
    return value


# Bounded, unlike sys.intern, whose strings are never freed on Python 3.12.
shared = _itself if TYPE_CHECKING else lru_cache(maxsize=4096)(_itself)


def cached_if_short(read: Callable[[AnyStr], T]) -> Callable[[AnyStr], T]:
    cached = lru_cache(maxsize=1024)(read)
    return lambda raw: cached(raw) if len(raw) <= LONGEST_CACHED else read(raw)


shared_message: Callable[[str], str] = cached_if_short(_itself)
