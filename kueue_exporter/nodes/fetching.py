"""Fetching related objects, one request for each Want."""

import re
import time

import msgspec
from cachetools import TTLCache

from kueue_exporter.base.http_client import TooLarge
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.decoding import UNDECODABLE, Page
from kueue_exporter.kube.discovery import Discovery, Served
from kueue_exporter.kube.failures import Reason, RequestFailed
from kueue_exporter.nodes.unwatched import NEVER_RELATED, Answer, Want, decode_related

_TIMEOUT_SECONDS, _MOST_OBJECTS, _LARGEST_ANSWER = 10, 200, 8 * 2**20
# For this long, what has been learnt of a kind holds for every object of it.
_KIND_SECONDS, _KINDS_REMEMBERED = 120, 1000
# Tenants write owner references, and these go into a path and a selector.
_API_VERSION = re.compile(r"v1|[a-z0-9][a-z0-9.-]{0,252}/[a-z0-9]{0,63}")
_NAME = re.compile(r"[\w.:-]{0,253}", re.ASCII)
_LABEL = re.compile(r"([\w./-]+=[^\W_]([\w.-]{0,61}[^\W_])?)?", re.ASCII)


class Fetcher:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._kinds: TTLCache[tuple[str, str], Served | None] = TTLCache(_KINDS_REMEMBERED, _KIND_SECONDS)
        self._refusals: TTLCache[tuple[str, str, str], Answer] = TTLCache(_KINDS_REMEMBERED, _KIND_SECONDS)
        self._unanswered_until = 0.0

    async def fetch(self, want: Want) -> Answer:
        """Empty where there is no such kind or object."""
        sound = _API_VERSION.fullmatch(want.api_version) and _NAME.fullmatch(want.name)
        if want.kind in NEVER_RELATED or not (sound and _LABEL.fullmatch(want.label)):
            return Answer()
        if refusal := self._refusals.get(want[:3]):
            return refusal
        try:
            if time.monotonic() >= self._unanswered_until:
                return await self._list(want)
            why = "the API server does not answer"
        except TooLarge:
            why = "the answer is too large"
        except RequestFailed as failure:
            # Or each of the rest would wait as long.
            if failure.reason is Reason.TIMEOUT:
                self._unanswered_until = time.monotonic() + _TIMEOUT_SECONDS
            # Not the server's words, which a tenant would get to read.
            why = f"the request failed ({failure.reason})"
        except UNDECODABLE:
            why = "the answer is not a list"
        return Answer(problem=f"could not read {want.kind} objects: {why}")

    async def _list(self, want: Want) -> Answer:
        served = await self._served(want)
        # A reference from a namespace must not lead to what its tenant may not see.
        if served is None or served.namespaced != bool(want.namespace):
            return Answer()
        resource = served.resource
        query = {"limit": str(_MOST_OBJECTS)}
        query |= {"fieldSelector": f"metadata.name={want.name}"} if want.name else {}
        query |= {"labelSelector": want.label} if want.label else {}
        try:
            path = resource.path(resource.versions[0], want.namespace)
            body = await self._client.get(path, query, _TIMEOUT_SECONDS, _LARGEST_ANSWER)
        except RequestFailed as failure:
            if failure.reason is not Reason.FORBIDDEN:
                raise
            where = f"in namespace {want.namespace}" if want.namespace else "across the cluster"
            refusal = Answer(problem=f"no permission to list {resource.name} {where}")
            self._refusals[want.api_version, want.kind, want.namespace] = refusal
            return refusal
        page = msgspec.json.decode(body, type=Page[msgspec.Raw])
        records = tuple(filter(None, (decode_related(want.kind, item) for item in page.items or ())))
        if page.metadata.next_page:
            return Answer(records, f"only the first {_MOST_OBJECTS} {resource.name} were read")
        unreadable = len(records) < len(page.items or ())
        return Answer(records, f"one of the {resource.name} has an unexpected form" if unreadable else "")

    async def _served(self, want: Want) -> Served | None:
        key = want.api_version, want.kind
        try:
            return self._kinds[key]
        except KeyError:
            served = self._kinds[key] = await Discovery(self._client, _TIMEOUT_SECONDS).find_kind(*key)
            return served
