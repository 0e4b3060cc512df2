"""Who is asking, and what they may see."""

from collections.abc import Collection
from dataclasses import dataclass

from aiohttp import web


@dataclass(frozen=True)
class Viewer:
    # Empty where nobody signs in.
    user: str = ""
    # None for all of them.
    namespaces: frozenset[str] | None = None

    def sees(self, namespace: str) -> bool:
        return self.namespaces is None or namespace in self.namespaces

    def among(self, asked: Collection[str] | None) -> Collection[str] | None:
        """The namespaces to answer about. None stands for all, here too."""
        return self.namespaces if asked is None else frozenset(filter(self.sees, asked))


VIEWER = web.RequestKey("viewer", Viewer)


def viewer_of(request: web.Request) -> Viewer:
    viewer: Viewer = request.get(VIEWER, Viewer())
    return viewer
