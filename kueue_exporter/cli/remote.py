"""`--server`: asking a running exporter."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.http_client import (
    Answer,
    Fault,
    HttpClient,
    Limits,
    NoAnswer,
    Server,
    address,
    basic_auth,
    parse_url,
    tls_context,
)
from kueue_exporter.base.proxy import proxy_for
from kueue_exporter.base.text import shorten
from kueue_exporter.cli.options import ServerFlags
from kueue_exporter.kube.auth.credentials import Credentials
from kueue_exporter.kube.auth.kubeconfig import load_profile, read_bytes

T = TypeVar("T")
_Query = dict[str, str | None]
# It retries while the exporter has too many readers.
_LIMITS = Limits(timeout=30, retries=4, longest_wait=10)
_PASSING = (429, 502, 503, 504)
_WITHOUT_A_REASON = {
    403: "it may want a client certificate, which --server cannot give",
    404: "it may be no exporter, or an older one",
}
_HINTS = {
    ("https", Fault.UNTRUSTED): "; see --server-ca",
    ("https", Fault.HANDSHAKE): "; it may serve http://",
    ("http", Fault.CUT): "; it may serve https://",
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
        url = parse_url(flags.url, "--server must be an http:// or https:// address").with_query(None)
        ways = [flags.send_token, flags.token_file, url.user or url.password]
        if sum(map(bool, ways)) > 1:
            raise ExporterError("give only one of --send-token, --token-file and a password in --server")
        self._server = Server(address(url), url, tls_context(flags.ca_file), proxy_for(url))
        if any(ways):
            self._server.require_privacy()
        self._kubeconfig = kubeconfig, context
        self._credentials = Credentials(kubeconfig, context) if flags.send_token else None
        self._token_file = flags.token_file

    def default_namespace(self) -> str | None:
        """None for a user who has no kubeconfig."""
        try:
            return load_profile(*self._kubeconfig).namespace
        except ExporterError:
            if any(self._kubeconfig):
                raise
            return None

    async def __aenter__(self) -> Self:
        self._http = HttpClient()
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._credentials:
            await self._credentials.close()
        await self._http.close()

    async def ask(
        self, route: str, query: _Query, shape: type[T], body: object = None, limits: Limits = _LIMITS
    ) -> T:
        server, given = await self._signed_in(), {name: value for name, value in query.items() if value}
        try:
            answer = await self._http.fetch(server, f"/api/v1/{route}", given, limits, body)
        except NoAnswer as error:
            raise Refused(f"{error}{_HINTS.get((server.url.scheme, error.fault), '')}") from None
        if answer.status != 200:
            raise _refusal(server, answer)
        try:
            return msgspec.json.decode(answer.body, type=shape)
        except (msgspec.DecodeError, RecursionError):
            raise ExporterError(f"{server.name} does not answer as this release of kueue-exporter") from None

    async def ask_once(self, route: str, query: _Query, shape: type[T]) -> T:
        return await self.ask(route, query, shape, limits=_LIMITS._replace(retries=0))

    async def _signed_in(self) -> Server:
        url, token = self._server.url, await self._token()
        if not (token or url.user or url.password):
            return self._server
        authorization = f"Bearer {token}" if token else basic_auth(url.user or "", url.password or "")
        return replace(self._server, headers=[("Authorization", authorization)])

    async def _token(self) -> str:
        """Read for each request, since a long wait can outlast a token."""
        token = ""
        if self._token_file:
            token = read_bytes(Path(self._token_file), "token file").decode("utf-8-sig", "replace").strip()
            if not (token.isascii() and token.isprintable() and len(token.split()) == 1):
                raise ExporterError(f"{self._token_file} must hold a token and nothing else")
        elif self._credentials:
            headers = dict((await self._credentials.get()).server.headers)
            scheme, _, token = headers.get("Authorization", "").partition(" ")
            if scheme != "Bearer" or "Impersonate-User" in headers:
                raise ExporterError(
                    "the kubeconfig's user has no token of their own to send; use --token-file"
                )
        return token


def _refusal(server: Server, answer: Answer) -> Refused:
    status, said = answer.status, _WITHOUT_A_REASON.get(answer.status, "")
    with suppress(msgspec.DecodeError, RecursionError):
        said = shorten(server.redact(msgspec.json.decode(answer.body, type=_Error).error), 500)
    if status == 401 and server.url.user:
        said = "it refused the password"
    elif status == 401 and not server.headers:
        said = "it wants a credential; give --send-token, --token-file or a password in --server"
    refusal = Refused(f"{server.name} answered HTTP {status}" + (said and f": {said}"), status)
    refusal.retry_after = answer.retry_after if status == 429 else None
    return refusal
