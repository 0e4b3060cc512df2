"""Which versions of a resource the cluster serves."""

import asyncio
import time
from collections import defaultdict
from typing import NamedTuple, TypeVar

import msgspec

from kueue_exporter.kube.client import Client
from kueue_exporter.kube.decoding import UNDECODABLE
from kueue_exporter.kube.failures import Reason, RequestFailed
from kueue_exporter.kube.meta import Wire
from kueue_exporter.kube.resource import Resource

T = TypeVar("T")
# Long enough for the resources and namespaces of one group to share an answer, and no longer.
_SHARE_SECONDS = 0.25


class _Version(Wire, frozen=True):
    version: str


class _Group(Wire, frozen=True):
    versions: list[_Version]


class _Served(Wire, frozen=True):
    name: str


class _Listed(_Served, frozen=True):
    kind: str = ""
    namespaced: bool = False


class _GroupVersion(Wire, frozen=True):
    resources: list[_Listed]


class _Groups(Wire, frozen=True):
    groups: list[_Served] | None


class Served(NamedTuple):
    resource: Resource
    namespaced: bool


class Discovery:
    def __init__(self, client: Client, timeout: float, share_seconds: float = _SHARE_SECONDS) -> None:
        self._share_seconds = share_seconds
        self._client = client
        self._timeout = timeout
        self._answers: dict[str, tuple[float, bytes | RequestFailed]] = {}
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def served_versions(self, resource: Resource) -> list[str]:
        """Best first. Empty where the cluster has no such resource.

        A list request cannot tell: without permission it is refused whether or not the resource exists.
        """
        if not resource.group:
            return list(resource.versions)
        group = await self._ask(resource.group_path, _Group)
        # An ingress with nothing behind it says 404 too. To believe it would turn an outage into silence.
        if group is None and await self._ask("/apis", _Groups) is None:
            raise RequestFailed(Reason.BAD_RESPONSE, "HTTP 404 for /apis, so this is not an API server")
        served = []
        for entry in group.versions if group else ():
            listed = await self._ask(f"{resource.group_path}/{entry.version}", _GroupVersion)
            if listed and any(each.name == resource.plural for each in listed.resources):
                served.append(entry.version)
        known = [version for version in resource.versions if version in served]
        return known + [version for version in served if version not in known]

    async def find_kind(self, api_version: str, kind: str) -> Served | None:
        """In the best version that has it, since an owner reference may name one that is gone."""
        name = api_version.rpartition("/")[0]
        group = await self._ask(f"/apis/{name}", _Group) if name else _Group([_Version("v1")])
        for entry in group.versions if group else ():
            listed = await self._ask(f"/apis/{name}/{entry.version}" if name else "/api/v1", _GroupVersion)
            for each in listed.resources if listed else ():
                if each.kind == kind and "/" not in each.name:
                    return Served(Resource(name, each.name, kind, (entry.version,)), each.namespaced)
        return None

    async def _ask(self, path: str, shape: type[T]) -> T | None:
        async with self._turns[path]:
            answered, answer = self._answers.get(path, (None, b""))
            if answered is None or time.monotonic() - answered > self._share_seconds:
                try:
                    answer = await self._client.get(path, {}, self._timeout)
                except RequestFailed as failure:
                    answer = failure
                self._answers[path] = (time.monotonic(), answer)
        if isinstance(answer, RequestFailed):
            if answer.reason is Reason.NOT_FOUND:
                return None
            raise RequestFailed(answer.reason, str(answer), answer.retry_after)
        try:
            return msgspec.json.decode(answer, type=shape)
        except UNDECODABLE:
            raise RequestFailed(Reason.BAD_RESPONSE, f"{path} did not answer as an API server does") from None
