"""A client for the query API of Prometheus and of the stores that copy it."""

import asyncio
import base64
import math
import os
import re
import ssl
from collections.abc import Iterable
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import repeat
from pathlib import Path
from typing import Self

import aiohttp
import msgspec
from yarl import URL

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import shorten
from kueue_exporter.base.times import format_age
from kueue_exporter.kube.auth.proxy import is_loopback, proxy_from_environment

_LONGEST_MESSAGE = 300
_QUERIES_AT_ONCE = 4
# The seconds to wait after each HTTP 429, unless it asks for more.
_BACKOFF = (0.25, 0.5, 1, 2, 4, 8)
# These warnings are about the query. Any other may mean that a store was left out.
_ABOUT_THE_QUERY = ("PromQL info:", "PromQL warning:")
# Other headers, such as a tenant's X-Scope-OrgID, are no secret.
_NAMES_A_CREDENTIAL = re.compile("auth|cookie|credential|key|pass|secret|token", re.IGNORECASE)


class Series(msgspec.Struct, gc=False):
    labels: dict[str, str] = msgspec.field(name="metric")
    # (time, value): `points` from a range query, and `point` from an instant one.
    points: tuple[tuple[float, float], ...] = msgspec.field(name="values", default=())
    point: tuple[float, float] = msgspec.field(name="value", default=(0, 0))

    @property
    def value(self) -> float:
        return self.point[1]

    def label(self, name: str) -> str:
        return self.labels.get(name, "")

    def values_of(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(self.labels.get, names, repeat("")))


class _Data(msgspec.Struct):
    result: list[Series] | None = None


class _Answer(msgspec.Struct):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None
    # VictoriaMetrics says it this way.
    partial: bool = msgspec.field(name="isPartial", default=False)


@dataclass(frozen=True)
class Access:
    """Where the server is, and how to sign in to it."""

    url: str = field(repr=False)
    token_file: str | None = None
    username: str | None = None
    password_file: str | None = None
    headers: tuple[str, ...] = field(default=(), repr=False)
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    insecure: bool = False
    timeout: float = 120


class Prometheus:
    def __init__(self, access: Access) -> None:
        url = _parse_url(access.url)
        self._url = url.with_user(None)
        self._access = access
        self._headers = _headers(access, url)
        self._tls = _tls(access)
        self._turns = asyncio.Semaphore(_QUERIES_AT_ONCE)
        # Without credentials, so that it can go into a message.
        self.name = f"Prometheus at {self._url.with_query(None)}"
        self._proxy = None if is_loopback(url) else proxy_from_environment(url)
        in_the_clear = url.scheme == "http" and not is_loopback(url)
        if in_the_clear and any(map(_NAMES_A_CREDENTIAL.search, [*self._headers, *url.query])):
            raise ExporterError(
                f"will not send a credential to {self.name}: use https, or a loopback address"
            )

    async def __aenter__(self) -> Self:
        timeout = aiohttp.ClientTimeout(total=self._access.timeout, sock_connect=10)
        self._session = aiohttp.ClientSession(headers=self._headers, timeout=timeout, proxy=self._proxy)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def query(self, expression: str, at: int) -> list[Series]:
        return await self._ask("query", query=expression, time=at)

    async def query_range(self, expression: str, at: range) -> list[Series]:
        return await self._ask("query_range", query=expression, start=at[0], end=at[-1], step=at.step)

    async def _ask(self, route: str, **parameters: str | int) -> list[Series]:
        url = (self._url / "api/v1" / route).with_query({**self._url.query, **parameters})
        try:
            async with self._turns:
                return self._read(*await self._get(url))
        except aiohttp.ClientConnectorCertificateError as error:
            why = getattr(error.certificate_error, "verify_message", "")
            raise ExporterError(f"cannot trust {self.name}: {why}; see --prometheus.ca-file") from None
        except aiohttp.ConnectionTimeoutError:
            raise ExporterError(f"cannot reach {self.name}: connecting timed out") from None
        except TimeoutError:
            waited = format_age(self._access.timeout)
            raise ExporterError(f"{self.name} gave no answer in {waited}; see --prometheus.timeout") from None
        except aiohttp.ClientError as error:
            raise ExporterError(f"cannot reach {self.name}: {_why(error)}") from None

    async def _get(self, url: URL) -> tuple[int, bytes]:
        backoff = iter(_BACKOFF)
        while True:
            # A redirect leads to a sign-in page, or would take the headers to another host.
            async with self._session.get(url, ssl=self._tls, allow_redirects=False) as response:
                status, body = response.status, await response.read()
            asked = response.headers.get("Retry-After", "")
            wait = max(next(backoff, math.inf), float(asked) if asked.isdecimal() else 0)
            if status != HTTPStatus.TOO_MANY_REQUESTS or wait > self._access.timeout:
                return status, body
            await asyncio.sleep(wait)

    def _read(self, status: int, body: bytes) -> list[Series]:
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise ExporterError(
                f"{self.name} refused the request (HTTP {status}); check --prometheus.token-file, "
                "--prometheus.username or --prometheus.header"
            )
        try:
            # Not strict, since the API writes numbers as strings.
            answer = msgspec.json.decode(body, type=_Answer, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError):
            if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS:
                raise ExporterError(f"{self.name} is not available (HTTP {status})") from None
            raise ExporterError(
                f"{self.name} did not answer as a query API does (HTTP {status}); give the URL that comes "
                "before /api/v1/query"
            ) from None
        if answer.status != "success" or answer.data is None:
            raise ExporterError(f"{self.name} failed the query (HTTP {status}): {_one_line(answer.error)}")
        warnings = [warning for warning in answer.warnings or () if not warning.startswith(_ABOUT_THE_QUERY)]
        if answer.partial or warnings:
            why = _one_line("; ".join(warnings)) or "isPartial is set"
            raise ExporterError(
                f"{self.name} gave a partial answer, from which the hours would be wrong: {why}"
            )
        return answer.data.result or []


def _parse_url(text: str) -> URL:
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise ExporterError("--prometheus must be a URL such as http://localhost:9090")
    return url.with_fragment(None)


def _headers(access: Access, url: URL) -> dict[str, str]:
    headers = {}
    username = access.username or url.user
    if access.token_file and username:
        raise ExporterError("give either a token or a username, not both")
    if access.password_file and not username:
        raise ExporterError("--prometheus.password-file needs --prometheus.username")
    if access.token_file:
        headers["Authorization"] = f"Bearer {_secret(access.token_file)}"
    if username:
        password = _secret(access.password_file) if access.password_file else url.password or ""
        headers["Authorization"] = "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()
    for header in access.headers:
        name, colon, value = header.partition(":")
        if not (colon and name.replace("-", "_").isidentifier() and header.isprintable()):
            raise ExporterError("--prometheus.header must be one line of the form 'Name: value'")
        headers[name] = value.strip()
    return headers


def _secret(path: str) -> str:
    try:
        secret = Path(path).read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise ExporterError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ExporterError(f"{path} is not UTF-8 text") from None
    if not secret or not secret.isprintable():
        raise ExporterError(f"{path} must hold the secret alone, as one line of UTF-8 text")
    return secret


def _tls(access: Access) -> ssl.SSLContext:
    if access.key_file and not access.cert_file:
        raise ExporterError("--prometheus.key-file needs --prometheus.cert-file")
    try:
        context = ssl.create_default_context(cafile=access.ca_file)
    except OSError as error:
        raise ExporterError(f"cannot load the CA from {access.ca_file}: {_why(error)}") from None
    # The strict checks refuse the certificates of many private authorities.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if access.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if access.cert_file:
        try:
            context.load_cert_chain(access.cert_file, access.key_file, password="")
        except OSError as error:
            raise ExporterError(f"cannot load {access.cert_file} with its key: {_why(error)}") from None
    return context


def _why(error: BaseException) -> str:
    """Never the text of a client's error, which may hold the URL of a proxy with its password."""
    cause = error.__cause__ or error
    if isinstance(cause, ssl.SSLError):
        return (cause.reason or "not PEM").lower().replace("_", " ")
    if isinstance(cause, OSError) and cause.errno:
        return os.strerror(cause.errno) if cause.errno > 0 else str(cause.strerror)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered HTTP {error.status}"
    return "the connection ended without a whole answer"


def _one_line(message: str) -> str:
    return shorten(" ".join(message.split()), _LONGEST_MESSAGE)
