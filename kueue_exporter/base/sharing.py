"""One copy in memory of a value that many records hold, and of the work that made it."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, TypeVar

H = TypeVar("H", bound=Hashable)
T = TypeVar("T")
_MOST_REMEMBERED = 4096


class _Results(dict[H, T]):
    def __init__(self, function: Callable[[H], T]) -> None:
        self._function = function

    def __missing__(self, argument: H) -> T:
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        result = self[argument] = self._function(argument)
        return result


def remembered(function: Callable[[H], T]) -> Callable[[H], T]:
    """A bounded cache for calls made on every event. Keeping no order halves the cost of a hit."""
    return _Results(function).__getitem__


if TYPE_CHECKING:

    def shared(value: H) -> H: ...

else:
    # Bounded, unlike sys.intern, whose strings are never freed on Python 3.12.
    shared = remembered(lambda value: value)
