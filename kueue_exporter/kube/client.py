"""Requests to the API server. The exporter only reads: its one POST is a review, which stores nothing."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Self

import aiohttp
import msgspec
from aiolimiter import AsyncLimiter

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.http_client import Fault, HttpClient, NoAnswer, Query, read, retry_after
from kueue_exporter.kube.auth.credentials import Credential, Credentials, may_authenticate
from kueue_exporter.kube.decoding import UNDECODABLE, Status
from kueue_exporter.kube.failures import Reason, RequestFailed

DEFAULT_QPS = 50.0
DEFAULT_BURST = 100
_LARGEST_ERROR_BODY = 65536


class Client:
    def __init__(
        self,
        credentials: Credentials,
        qps: float = DEFAULT_QPS,
        burst: int = DEFAULT_BURST,
        pooled: bool = False,
    ) -> None:
        self._credentials = credentials
        self._limiter = AsyncLimiter(burst, burst / qps)
        # A new connection each time: a pooled one may have gone silent, or hold an old certificate.
        self._http = HttpClient(pooled, cookies=False)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._credentials.close()
        await self._http.close()

    async def get(self, path: str, query: Query, timeout: float, largest: float = math.inf) -> bytes:
        """Raises TooLarge as soon as more than `largest` bytes have arrived."""
        async with self.stream(path, query, timeout, timeout) as response:
            return await read(response, largest)

    async def review(self, path: str, body: object, timeout: float) -> bytes:
        async with self.stream(path, {}, timeout, timeout, body) as response:
            return await read(response, math.inf)

    @asynccontextmanager
    async def stream(
        self, path: str, query: Query, answer_within: float, end_within: float, body: object = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Every failure, also one while the body is read, comes out as RequestFailed."""
        # A token that was rotated under us is routine, and no reason to report an outage: try once more.
        for _ in range(2):
            try:
                credential = await self._credentials.get()
            except ExporterError as error:
                raise RequestFailed(Reason.CREDENTIALS, str(error)) from None
            await self._limiter.acquire()
            try:
                async with self._http.stream(
                    credential.server, path, query, body, answer_within, end_within
                ) as response:
                    if response.status == (200 if body is None else 201):
                        yield response
                        return
                    async with asyncio.timeout(answer_within):
                        failure = await _failure(response, credential)
            except NoAnswer as error:
                if error.fault in (Fault.UNTRUSTED, Fault.HANDSHAKE):
                    self._credentials.refused(credential)  # The authority may have been replaced.
                reason = Reason.TIMEOUT if error.fault is Fault.TIMEOUT else Reason.CONNECTION
                raise RequestFailed(reason, str(error)) from None
            if response.status != 401:
                break
            self._credentials.refused(credential)
        raise failure


async def _failure(response: aiohttp.ClientResponse, credential: Credential) -> RequestFailed:
    try:
        body = await response.content.readexactly(_LARGEST_ERROR_BODY)
    except asyncio.IncompleteReadError as ended:
        body = ended.partial
    message = body.decode(errors="replace")
    with suppress(*UNDECODABLE):
        message = msgspec.json.decode(body, type=Status).message or message
    if response.status in (401, 403) and not may_authenticate(credential.profile):
        message = f"no credential is sent to an http:// server; {message}"
    message = credential.server.redact(message)
    return RequestFailed.from_status(response.status, message, retry_after(response) or 0)
