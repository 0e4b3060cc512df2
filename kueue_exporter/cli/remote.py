"""`--server`: asking a running exporter."""

import asyncio
import ipaddress
import random
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

import aiohttp
import msgspec
from yarl import URL

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.text import shorten
from kueue_exporter.cli.options import ServerFlags
from kueue_exporter.kube.auth.credentials import Credentials
from kueue_exporter.kube.auth.kubeconfig import load_profile, read_bytes
from kueue_exporter.kube.auth.proxy import proxy_from_environment
from kueue_exporter.kube.client import describe_error

T = TypeVar("T")
_TIMEOUT_SECONDS = 30
# While the exporter has too many readers.
_MOST_TRIES, _LONGEST_RETRY_AFTER = 5, 10
_PASSING = (429, 502, 503, 504)
_WITHOUT_A_REASON = {
    403: "it may want a client certificate, which --server cannot give",
    404: "it may be no exporter, or an older one",
}


class Refused(ExporterError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after: int | None = None
        # Another try may succeed.
        self.passing = status in (0, *_PASSING)


class _Error(msgspec.Struct):
    error: str


class Remote:
    def __init__(self, flags: ServerFlags, kubeconfig: str | None, context: str | None) -> None:
        self._url = url = _parse(flags.url)
        self._shown = str(url.with_user(None))
        ways = [flags.send_token, flags.token_file, url.user or url.password]
        if sum(map(bool, ways)) > 1:
            raise ExporterError("give only one of --send-token, --token-file and a password in --server")
        local = _is_loopback(url.host or "")
        self._proxy = None if local else proxy_from_environment(url)
        if any(ways) and url.scheme != "https" and not local:
            raise ExporterError(
                f"will not send a credential to {self._shown}: use https, or a loopback address"
            )
        self._kubeconfig = kubeconfig, context
        self._credentials = Credentials(kubeconfig, context) if flags.send_token else None
        self._token_file = flags.token_file
        try:
            self._tls = ssl.create_default_context(cafile=flags.ca_file)
        except OSError as error:
            raise ExporterError(f"cannot use {flags.ca_file} as a CA: {describe_error(error)}") from None
        # The strict checks refuse the certificates of many private authorities.
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT

    def default_namespace(self) -> str | None:
        """None for a user who has no kubeconfig."""
        try:
            return load_profile(*self._kubeconfig).namespace
        except ExporterError:
            if any(self._kubeconfig):
                raise
            return None

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS))
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._credentials:
            await self._credentials.close()
        await self._session.close()

    async def ask(self, route: str, query: dict[str, str | None], shape: type[T], body: object = None) -> T:
        for _ in range(_MOST_TRIES - 1):
            try:
                return await self.ask_once(route, query, shape, body)
            except Refused as refusal:
                if refusal.retry_after is None or refusal.retry_after > _LONGEST_RETRY_AFTER:
                    raise
                await asyncio.sleep(refusal.retry_after * random.uniform(1, 1.5))
        return await self.ask_once(route, query, shape, body)

    async def ask_once(
        self, route: str, query: dict[str, str | None], shape: type[T], body: object = None
    ) -> T:
        token = await self._token()
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                self._url / "api/v1" / route,
                params={name: value for name, value in query.items() if value},
                json=body,
                headers={"Authorization": f"Bearer {token}"} if token else {},
                ssl=self._tls,
                proxy=self._proxy,
                # A credential goes only where it was told to go.
                allow_redirects=False,
            ) as response:
                answer = await response.read()
        except TimeoutError:
            raise Refused(f"{self._shown} did not answer in time") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Refused(f"cannot reach {self._shown}: {describe_error(error)}{self._hint(error)}") from None
        if response.status != 200:
            refusal = self._refusal(response.status, answer, token)
            if response.status == 429:
                with suppress(ValueError):
                    refusal.retry_after = int(response.headers.get("Retry-After", ""))
            raise refusal
        try:
            return msgspec.json.decode(answer, type=shape)
        except (msgspec.DecodeError, RecursionError):
            raise ExporterError(f"{self._shown} does not answer as this release of kueue-exporter") from None

    async def _token(self) -> str:
        """Read for each request, since a long wait can outlast a token."""
        token = ""
        if self._token_file:
            token = read_bytes(Path(self._token_file), "token file").decode("utf-8-sig", "replace").strip()
            if not (token.isascii() and token.isprintable() and len(token.split()) == 1):
                raise ExporterError(f"{self._token_file} must hold a token and nothing else")
        elif self._credentials:
            headers = dict((await self._credentials.get()).headers)
            scheme, _, token = headers.get("Authorization", "").partition(" ")
            if scheme != "Bearer" or "Impersonate-User" in headers:
                raise ExporterError(
                    "the kubeconfig's user has no token of their own to send; use --token-file"
                )
        return token

    def _hint(self, error: Exception) -> str:
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return "; see --server-ca"
        if isinstance(error, aiohttp.ClientSSLError):
            return "; it may serve http://"
        cut = isinstance(error, aiohttp.ServerDisconnectedError | ConnectionResetError)
        return "; it may serve https://" if cut and self._url.scheme == "http" else ""

    def _refusal(self, status: int, answer: bytes, token: str) -> Refused:
        said = _WITHOUT_A_REASON.get(status, "")
        with suppress(msgspec.DecodeError, RecursionError):
            said = msgspec.json.decode(answer, type=_Error).error
        if status == 401 and not token:
            wants = "it wants a credential; give --send-token, --token-file or a password in --server"
            said = "it refused the password" if self._url.user else wants
        said = shorten(said.replace(token, "[redacted]") if token else said, 500)
        return Refused(f"{self._shown} answered HTTP {status}" + (said and f": {said}"), status)


def _parse(text: str) -> URL:
    with suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url.with_query(None).with_fragment(None)
    # Not quoted, since it may hold a password.
    raise ExporterError("--server must be an http:// or https:// address")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
