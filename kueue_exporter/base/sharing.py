"""One copy in memory of a name that many records hold."""

from functools import lru_cache


# Bounded, unlike sys.intern, whose strings are never freed on Python 3.12.
@lru_cache(maxsize=4096)
def shared(name: str) -> str:
    return name
