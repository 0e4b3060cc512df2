"""A client for the query API of Prometheus and of the stores that copy it."""

import asyncio
import ssl
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import repeat
from pathlib import Path
from typing import Self, TypeVar

import msgspec
from yarl import URL

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.http_client import (
    Fault,
    HttpClient,
    Limits,
    NoAnswer,
    Server,
    address,
    basic_auth,
    describe_error,
    parse_url,
    tls_context,
)
from kueue_exporter.base.proxy import proxy_for
from kueue_exporter.base.text import shorten
from kueue_exporter.base.times import format_age

T = TypeVar("T")
_LONGEST_MESSAGE = 300
_QUERIES_AT_ONCE = 4
_RETRIES = 6
_CONNECT_SECONDS = 10
# These warnings are about the query. Any other may mean that a store was left out.
_ABOUT_THE_QUERY = ("PromQL info:", "PromQL warning:")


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
    result: list[msgspec.Raw] | None = None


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
    def __init__(self, access: Access, largest_answer: int | None = None) -> None:
        url = parse_url(access.url, "--prometheus must be a URL such as http://localhost:9090")
        self.name = f"Prometheus at {address(url)}"
        headers = list(_headers(access, url).items())
        self._server = Server(self.name, url, _tls(access), proxy_for(url), headers)
        self._limits = Limits(access.timeout, _RETRIES, longest_wait=access.timeout, largest=largest_answer)
        self._at_once = asyncio.Semaphore(_QUERIES_AT_ONCE)
        self._askers: set[asyncio.Task[object] | None] = set()

    async def __aenter__(self) -> Self:
        self._http = HttpClient(connect_within=_CONNECT_SECONDS)
        return self

    async def __aexit__(self, *_: object) -> None:
        # When one of several queries fails, the others would go on, and fail on a closed session.
        for task in filter(None, self._askers - {asyncio.current_task()}):
            task.cancel()
        await self._http.close()

    async def query(self, expression: str, at: int) -> list[Series]:
        return list(await self.query_each(expression, at, Series))

    async def query_each(self, expression: str, at: int, shape: type[T]) -> Iterator[T]:
        """Decodes one series at a time, since a large answer takes several times its size when decoded."""
        return self._decode(await self._ask("query", query=expression, time=at), shape)

    async def query_range(self, expression: str, at: range) -> list[Series]:
        found = await self._ask("query_range", query=expression, start=at[0], end=at[-1], step=at.step)
        return list(self._decode(found, Series))

    def _decode(self, found: list[msgspec.Raw], shape: type[T]) -> Iterator[T]:
        try:
            # Not strict, since the API writes numbers as strings.
            yield from map(msgspec.json.Decoder(shape, strict=False).decode, found)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise ExporterError(
                f"{self.name} did not answer as a query API does: a series cannot be read"
            ) from None

    async def _ask(self, route: str, **parameters: str | int) -> list[msgspec.Raw]:
        self._askers.add(asyncio.current_task())
        try:
            async with self._at_once:
                answer = await self._http.fetch(self._server, f"/api/v1/{route}", parameters, self._limits)
        except NoAnswer as error:
            waited = format_age(self._limits.timeout)
            hinted = {
                Fault.UNTRUSTED: f"{error}; see --prometheus.ca-file",
                Fault.TIMEOUT: f"{self.name} gave no answer in {waited}; see --prometheus.timeout",
            }
            raise ExporterError(hinted.get(error.fault, str(error))) from None
        return self._read(answer.status, answer.body)

    def _read(self, status: int, body: bytes) -> list[msgspec.Raw]:
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise ExporterError(
                f"{self.name} refused the request (HTTP {status}); check --prometheus.token-file, "
                "--prometheus.username or --prometheus.header"
            )
        try:
            answer = msgspec.json.decode(body, type=_Answer, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError):
            if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS:
                raise ExporterError(f"{self.name} is not available (HTTP {status})") from None
            raise ExporterError(
                f"{self.name} did not answer as a query API does (HTTP {status}); give the URL that comes "
                "before /api/v1/query"
            ) from None
        if answer.status != "success" or answer.data is None:
            raise ExporterError(f"{self.name} failed the query (HTTP {status}): {self._quote(answer.error)}")
        warnings = [warning for warning in answer.warnings or () if not warning.startswith(_ABOUT_THE_QUERY)]
        if answer.partial or warnings:
            why = self._quote("; ".join(warnings)) or "isPartial is set"
            raise ExporterError(
                f"{self.name} gave a partial answer, from which the figures would be wrong: {why}"
            )
        return answer.data.result or []

    def _quote(self, message: str) -> str:
        return shorten(" ".join(self._server.redact(message).split()), _LONGEST_MESSAGE)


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
        headers["Authorization"] = basic_auth(username, password)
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
    context = tls_context(access.ca_file, insecure=access.insecure)
    if access.cert_file:
        try:
            context.load_cert_chain(access.cert_file, access.key_file, password="")
        except OSError as error:
            raise ExporterError(
                f"cannot load {access.cert_file} with its key: {describe_error(error)}"
            ) from None
    return context
