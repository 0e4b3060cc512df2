"""The HTTP client: for the API server, a running exporter and Prometheus."""

import asyncio
import base64
import random
import re
import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from io import BytesIO
from itertools import count
from typing import NamedTuple

import aiohttp
from yarl import URL

from kueue_exporter import __version__
from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.proxy import is_loopback

Query = Mapping[str, str | int]
_LARGEST_ANSWER = 256 * 2**20
# Other headers, such as a tenant's X-Scope-OrgID, are no secret.
_NAMES_A_CREDENTIAL = re.compile("(?!impersonate-).*(auth|cookie|credential|key|pass|secret|token)")


class Fault(Enum):
    TIMEOUT = auto()
    UNTRUSTED = auto()
    HANDSHAKE = auto()
    CUT = auto()
    OTHER = auto()


class NoAnswer(ExporterError):
    def __init__(self, message: str, fault: Fault) -> None:
        super().__init__(message)
        self.fault = fault


class TooLarge(ExporterError):
    pass


@dataclass(frozen=True, repr=False)
class Server:
    """Where requests go, and what they carry. None can be made that would expose a credential."""

    # For messages, so without a password.
    name: str
    url: URL
    tls: ssl.SSLContext
    proxy: str | None
    headers: Sequence[tuple[str, str]] = ()
    tls_name: str | None = None

    def __post_init__(self) -> None:
        names = [*dict(self.headers), *self.url.query]
        if any(_NAMES_A_CREDENTIAL.match(name.lower()) for name in names):
            self.require_privacy()

    def require_privacy(self) -> None:
        if not is_private(self.url, self.proxy):
            raise ExporterError(
                f"will not send a credential to {self.name}: use https, or a loopback address"
            )

    def redact(self, text: str) -> str:
        """An error page may quote our request."""
        for name, value in self.headers:
            if _NAMES_A_CREDENTIAL.match(name.lower()) and (secret := value.rpartition(" ")[2]):
                text = text.replace(secret, "[redacted]")
        return text


class Limits(NamedTuple):
    timeout: float
    retries: int
    longest_wait: float
    largest: int | None = None


class Answer(NamedTuple):
    status: int
    body: bytes
    retry_after: int | None


class HttpClient:
    def __init__(
        self, pooled: bool = True, cookies: bool = True, connect_within: float | None = None
    ) -> None:
        """With cookies, a load balancer can keep us with one replica."""
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=not pooled),
            timeout=aiohttp.ClientTimeout(sock_connect=connect_within),
            headers={"User-Agent": f"kueue-exporter/{__version__}", "Accept": "application/json"},
            cookie_jar=None if cookies else aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def fetch(
        self, server: Server, path: str, query: Query, limits: Limits, body: object = None
    ) -> Answer:
        """HTTP 429 is retried, after a wait that doubles unless Retry-After asks for more."""
        largest = limits.largest or _LARGEST_ANSWER
        for tries in count():
            async with self.stream(server, path, query, body, limits.timeout, limits.timeout) as response:
                answer = Answer(response.status, await read(response, largest), retry_after(response))
            wait = max(0.25 * 2**tries, answer.retry_after or 0)
            if answer.status != 429 or tries == limits.retries or wait > limits.longest_wait:
                break
            await asyncio.sleep(wait * random.uniform(1, 1.5))
        return answer

    @asynccontextmanager
    async def stream(
        self, server: Server, path: str, query: Query, body: object, answer_within: float, end_within: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A GET, or a POST of the body as JSON. A failure, also while reading, comes out as NoAnswer."""
        started = asyncio.get_running_loop().time()
        try:
            async with asyncio.timeout(answer_within):
                response = await self._session.request(
                    "GET" if body is None else "POST",
                    address(server.url).rstrip("/") + path,
                    params={**server.url.query, **query},
                    json=body,
                    headers=server.headers,
                    ssl=server.tls,
                    server_hostname=server.tls_name if server.url.scheme == "https" else None,
                    proxy=server.proxy,
                    # A credential goes only where it was told to go.
                    allow_redirects=False,
                )
            async with response, asyncio.timeout_at(started + end_within):
                yield response
        except (aiohttp.ClientError, OSError) as error:
            if (fault := _fault(error)) is Fault.TIMEOUT:
                raise NoAnswer(f"{server.name} did not answer in time", fault) from None
            raise NoAnswer(f"cannot reach {server.name}: {describe_error(error)}", fault) from None


async def read(response: aiohttp.ClientResponse, largest: float) -> bytes:
    body = BytesIO()
    async for chunk in response.content.iter_any():
        body.write(chunk)
        if body.tell() > largest:
            raise TooLarge(f"the answer of {address(response.url)} is over {largest / 2**20:g} MiB")
    return body.getvalue()


def retry_after(response: aiohttp.ClientResponse) -> int | None:
    seconds = response.headers.get("Retry-After", "")
    return int(seconds) if seconds.isdecimal() and len(seconds) < 10 else None


def parse_url(text: str, otherwise: str) -> URL:
    with suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    # The text is not quoted, since it may hold a password.
    raise ExporterError(otherwise)


def address(url: URL) -> str:
    """Without the parts that may hold a secret."""
    return str(url.with_user(None).with_query(None).with_fragment(None))


def is_private(url: URL, proxy: str | None) -> bool:
    """As client-go, we send no credential in the clear. Unlike it, we do on loopback."""
    return url.scheme == "https" or (is_loopback(url) and not proxy)


def basic_auth(username: object, password: object) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def tls_context(
    ca_file: str | None = None, ca_data: str | None = None, insecure: bool = False
) -> ssl.SSLContext:
    # Not the default context: its strict checks refuse the certificates of many private authorities.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif ca_file or ca_data is not None:
        try:
            context.load_verify_locations(ca_file, cadata=ca_data)
        except (OSError, ValueError) as error:
            if ca_file:
                raise ExporterError(f"cannot use {ca_file} as a CA: {describe_error(error)}") from None
            raise ExporterError("the cluster's certificate authority is not a PEM certificate") from None
    else:
        context.load_default_certs()
    return context


def _fault(error: Exception) -> Fault:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return Fault.UNTRUSTED
    if isinstance(error, aiohttp.ClientSSLError):
        return Fault.HANDSHAKE
    if isinstance(error, aiohttp.ServerDisconnectedError | ConnectionResetError):
        return Fault.CUT
    timed_out = isinstance(error, TimeoutError) and not isinstance(error, aiohttp.ConnectionTimeoutError)
    return Fault.TIMEOUT if timed_out else Fault.OTHER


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
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return "connecting timed out"
    if isinstance(error, aiohttp.ClientConnectorError):
        error = error.os_error
    if isinstance(error, ssl.SSLError):
        return (getattr(error, "reason", None) or "not PEM").lower().replace("_", " ")
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    return getattr(error, "strerror", None) or type(error).__name__
