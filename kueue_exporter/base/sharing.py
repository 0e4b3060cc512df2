"""One copy in memory of a value that many records hold, and of the work that made it."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, TypeVar

import msgspec

H = TypeVar("H", bound=Hashable)
T = TypeVar("T")
# In bytes, since the arguments come from the cluster and may be of any size.
_BUDGET = 4 * 2**20
_COST_OF_AN_ENTRY = 1000


class _Results(dict[H, T]):
    def __init__(self, function: Callable[[H], T]) -> None:
        self._function = function
        self._spent = 0

    def __missing__(self, argument: H) -> T:
        if self._spent > _BUDGET:
            self.clear()
            self._spent = 0
        self._spent += _COST_OF_AN_ENTRY + len(msgspec.json.encode(argument))
        result = self[argument] = self._function(argument)
        return result


def remembered(function: Callable[[H], T]) -> Callable[[H], T]:
    """A cache of bounded size. lru_cache bounds only the count, and its hits cost twice as much."""
    return _Results(function).__getitem__


if TYPE_CHECKING:

    def shared(value: H) -> H: ...

else:
    # Bounded, unlike sys.intern, whose strings are never freed on Python 3.12.
    shared = remembered(lambda value: value)
