"""Requests to the API server. The exporter only reads: its one POST is a review, which stores nothing."""

import asyncio
import math
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from io import BytesIO
from typing import Self

import aiohttp
import msgspec
from aiolimiter import AsyncLimiter

from kueue_exporter import __version__
from kueue_exporter.base.errors import ExporterError
from kueue_exporter.kube.auth.credentials import Credential, Credentials, may_authenticate
from kueue_exporter.kube.decoding import UNDECODABLE, Status
from kueue_exporter.kube.failures import Reason, RequestFailed

DEFAULT_QPS = 50.0
DEFAULT_BURST = 100
_LARGEST_ERROR_BODY = 65536


class TooLarge(Exception):
    pass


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
        self._session = aiohttp.ClientSession(
            # A new connection each time: a pooled one may have gone silent, or hold an old certificate.
            connector=aiohttp.TCPConnector(limit=0, force_close=not pooled),
            timeout=aiohttp.ClientTimeout(),
            headers={"User-Agent": f"kueue-exporter/{__version__}", "Accept": "application/json"},
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._credentials.close()
        await self._session.close()

    async def get(
        self, path: str, query: Mapping[str, str], timeout: float, largest: float = math.inf
    ) -> bytes:
        """Raises TooLarge as soon as more than `largest` bytes have arrived."""
        body = BytesIO()
        async with self.stream(path, query, timeout, timeout) as response:
            async for chunk in response.content.iter_any():
                body.write(chunk)
                if body.tell() > largest:
                    raise TooLarge
        return body.getvalue()

    async def review(self, path: str, body: object, timeout: float) -> bytes:
        async with self.stream(path, {}, timeout, timeout, body) as response:
            return await response.content.read()

    @asynccontextmanager
    async def stream(
        self,
        path: str,
        query: Mapping[str, str],
        answer_within: float,
        end_within: float,
        body: object = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Every failure, also one while the body is read, comes out as RequestFailed."""
        server = self._credentials.profile.server
        try:
            response, started = await self._open(path, query, answer_within, body)
            async with response, asyncio.timeout_at(started + end_within):
                yield response
        except TimeoutError:
            raise RequestFailed(Reason.TIMEOUT, f"{server} did not answer in time") from None
        except (aiohttp.ClientError, OSError) as error:
            raise RequestFailed(
                Reason.CONNECTION, f"cannot reach {server}: {describe_error(error)}"
            ) from None

    async def _open(
        self, path: str, query: Mapping[str, str], timeout: float, body: object, may_renew: bool = True
    ) -> tuple[aiohttp.ClientResponse, float]:
        try:
            credential = await self._credentials.get()
        except ExporterError as error:
            raise RequestFailed(Reason.CREDENTIALS, str(error)) from None
        await self._limiter.acquire()
        started = asyncio.get_running_loop().time()
        try:
            async with asyncio.timeout(timeout):
                response = await self._send(credential, path, query, body)
                if response.status == (200 if body is None else 201):
                    return response, started
                async with response:
                    failure = await _failure(response, credential)
        except aiohttp.ClientSSLError:
            self._credentials.refused(credential)  # The authority may have been replaced.
            raise
        if response.status == 401:
            self._credentials.refused(credential)
            # A token that was rotated under us is routine, and no reason to report an outage.
            if may_renew:
                return await self._open(path, query, timeout, body, may_renew=False)
        raise failure

    async def _send(
        self, credential: Credential, path: str, query: Mapping[str, str], body: object
    ) -> aiohttp.ClientResponse:
        profile = credential.profile
        secure = profile.server.startswith("https")
        return await self._session.request(
            "GET" if body is None else "POST",
            profile.server + path,
            params=query,
            json=body,
            headers=credential.headers,
            ssl=credential.tls,
            server_hostname=profile.cluster.values.get("tls-server-name") if secure else None,
            proxy=credential.proxy,
            allow_redirects=False,
        )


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
    retry_after = response.headers.get("Retry-After", "")
    return RequestFailed.from_status(
        response.status, credential.redact(message), float(retry_after) if retry_after.isdecimal() else 0
    )


def describe_error(error: BaseException) -> str:
    """Never aiohttp's own text, which can hold a proxy's password or bytes of the response."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        error = error.certificate_error
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered HTTP {error.status}"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return f"no connection to the proxy ({describe_error(error.os_error)})"
    if isinstance(error, aiohttp.ClientPayloadError | aiohttp.ServerDisconnectedError):
        return "the connection was cut"
    if isinstance(error, aiohttp.ClientConnectorError):
        error = error.os_error
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    return getattr(error, "strerror", None) or type(error).__name__
