"""One copy in memory of a name, or a small record, that many records hold."""

from collections.abc import Hashable
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar

H = TypeVar("H", bound=Hashable)


def _itself(value: H) -> H:
    return value


# Bounded, unlike sys.intern, whose strings are never freed on Python 3.12.
shared = _itself if TYPE_CHECKING else lru_cache(maxsize=4096)(_itself)
