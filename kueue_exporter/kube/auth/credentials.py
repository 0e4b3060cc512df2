"""Credentials for each request, renewed when they expire or are refused."""

import asyncio
import dataclasses
import math
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from yarl import URL

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.http_client import Server, basic_auth, is_private
from kueue_exporter.base.proxy import proxy_for
from kueue_exporter.base.times import parse_time
from kueue_exporter.kube.auth.kubeconfig import Profile, Section, load_profile, read_bytes
from kueue_exporter.kube.auth.plugin import Issued, run_plugin
from kueue_exporter.kube.auth.provider import Provider
from kueue_exporter.kube.auth.tls import client_context

# The kubelet replaces a token long before it expires, so a minute is soon enough to notice.
_REREAD_FILES_SECONDS = 60
_RENEW_AHEAD_SECONDS = 60
# However many watches are refused, an identity provider hears from us no more often than this.
_BETWEEN_ISSUES_SECONDS = 1
_RETRY_RENEWAL_SECONDS = 5


@dataclass(frozen=True)
class Credential:
    profile: Profile
    server: Server
    renew_at: float
    expires_at: float


class Credentials:
    def __init__(self, kubeconfig: str | os.PathLike[str] | None = None, context: str | None = None) -> None:
        self._kubeconfig = kubeconfig
        self.profile = load_profile(kubeconfig, context)
        self._provider = Provider()
        self._renewal: asyncio.Task[Credential] | None = None
        self._last_issue = -math.inf
        # Files that cannot be used stop the start. A plugin may work later, so it is only run on demand.
        from_files = _credential(self.profile, Issued())
        self._current = None if _issuer(self.profile.user) else from_files

    async def get(self) -> Credential:
        if self._current and time.time() < self._current.renew_at:
            return self._current
        # All who need it share one renewal, and its failure too.
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew())
            self._renewal.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._renewal)

    def refused(self, credential: Credential) -> None:
        if self._current and credential.server is self._current.server:
            self._current = None

    async def close(self) -> None:
        """Returns once a plugin that is running has been ended."""
        if self._renewal:
            self._renewal.cancel()
            await asyncio.wait([self._renewal])

    async def _renew(self) -> Credential:
        if self.profile.context is not None:
            # The file may be gone, or half written. And `kubectl config use-context` must not move us.
            with suppress(ExporterError):
                self.profile = await asyncio.to_thread(load_profile, self._kubeconfig, self.profile.context)
        try:
            self._current = await asyncio.to_thread(_credential, self.profile, await self._issue())
        except ExporterError:
            # We renew early, so what we have may serve until the next try.
            if self._current is None or time.time() >= self._current.expires_at:
                raise
            retry_at = min(time.time() + _RETRY_RENEWAL_SECONDS, self._current.expires_at)
            self._current = dataclasses.replace(self._current, renew_at=retry_at)
        return self._current

    async def _issue(self) -> Issued:
        issuer = _issuer(self.profile.user)
        if issuer is None or not may_authenticate(self.profile):
            return Issued()
        await asyncio.sleep(self._last_issue + _BETWEEN_ISSUES_SECONDS - time.monotonic())
        try:
            if issuer == "exec":
                return await run_plugin(self.profile)
            return Issued(token=await self._provider.token(self.profile))
        finally:
            self._last_issue = time.monotonic()


def _issuer(user: Section) -> str | None:
    return next((key for key in ("exec", "auth-provider") if user.values.get(key)), None)


def _credential(profile: Profile, issued: Issued) -> Credential:
    user, now = profile.user, time.time()
    headers = _impersonation(user)
    if may_authenticate(profile) and (authorization := _authorization(user, issued)):
        headers.append(("Authorization", authorization))
    if not all(value.isprintable() for _, value in headers):
        raise ExporterError("the token or the name to impersonate holds a control character")

    renew_at = math.inf if _issuer(user) == "exec" else now + _REREAD_FILES_SECONDS
    if expiry := parse_time(issued.expiration_timestamp or ""):
        # At least a second, or a plugin with a wrong clock would be run for every request.
        renew_at = max(expiry - min(_RENEW_AHEAD_SECONDS, (expiry - now) / 2), now + 1)
    tls, tls_name = client_context(profile, issued), profile.cluster.values.get("tls-server-name")
    server = Server(profile.server, URL(profile.server), tls, proxy_of(profile), headers, tls_name)
    return Credential(profile, server, renew_at, expiry or math.inf)


def proxy_of(profile: Profile) -> str | None:
    return proxy_for(URL(profile.server), str(profile.cluster.values.get("proxy-url") or ""))


def may_authenticate(profile: Profile) -> bool:
    return is_private(URL(profile.server), proxy_of(profile))


def _authorization(user: Section, issued: Issued) -> str | None:
    if token := _token(user, issued):
        return f"Bearer {token}"
    username = user.values.get("username")
    return basic_auth(username, user.values.get("password", "")) if username else None


def _token(user: Section, issued: Issued) -> str:
    path = user.path("tokenFile")
    if path is None:
        return (issued.token or str(user.values.get("token") or "")).strip()
    # Without a token we would be anonymous, and be told that we lack a permission.
    if token := read_bytes(path, "token file").decode(errors="replace").strip():
        return token
    raise ExporterError(f"token file {path} is empty")


def _impersonation(user: Section) -> list[tuple[str, str]]:
    groups, extras = user.values.get("as-groups") or [], user.values.get("as-user-extra") or {}
    if not isinstance(extras, dict) or not all(isinstance(each, list) for each in (groups, *extras.values())):
        raise ExporterError("as-groups in the kubeconfig must be a list, and as-user-extra a map of lists")
    headers = [("Impersonate-User", user.values.get("as")), ("Impersonate-Uid", user.values.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in groups]
    for key, values in extras.items():
        headers += [(f"Impersonate-Extra-{quote(str(key), safe='')}", value) for value in values]
    return [(name, str(value)) for name, value in headers if value]
