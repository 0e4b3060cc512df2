"""Enforcing the web config file on every route but the probes."""

import ssl
from pathlib import Path

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from kueue_exporter.web.security.passwords import Passwords
from kueue_exporter.web.security.policy import Policy, PolicyFile
from kueue_exporter.web.security.tls import alternative_names

# The kubelet has neither a password nor a client certificate.
_PROBES = frozenset({"/healthz", "/readyz"})


class Guard:
    def __init__(self, config_file: Path) -> None:
        self._file = PolicyFile(config_file)
        self._passwords = Passwords()

    def policy(self) -> Policy:
        return self._file.current()

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.rel_url.raw_path not in _PROBES:
            policy = self._file.current()
            await _check_rate(policy)
            _check_certificate(request, policy)
            if policy.users and not await self._passwords.accept(request, policy.users):
                raise web.HTTPUnauthorized(headers={hdrs.WWW_AUTHENTICATE: 'Basic realm="kueue-exporter"'})
        return await handler(request)

    async def add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        policy = self._file.current()
        response.headers.update(policy.headers)
        if request.get_extra_info("sslcontext") is not policy.context:
            # Its handshake was judged by an older file, so the client must make a new one.
            response.force_close()
            response.headers[hdrs.CONNECTION] = "close"


async def _check_rate(policy: Policy) -> None:
    if policy.limiter is not None:
        if not policy.limiter.has_capacity():
            raise web.HTTPTooManyRequests
        await policy.limiter.acquire()


def _check_certificate(request: web.Request, policy: Policy) -> None:
    if not policy.tls.requires_certificate:
        return
    # The handshake has already refused any certificate that the CA did not sign.
    certificate = request.get_extra_info("peercert")
    if not certificate:
        raise web.HTTPForbidden(text="403: a client certificate is required")
    judged_by = request.get_extra_info("sslcontext")
    if judged_by is not policy.context and not _authorities(judged_by) <= _authorities(policy.context):
        raise web.HTTPForbidden(text="403: the client certificate authority has changed; connect again")
    allowed = policy.tls.client_allowed_sans
    if allowed and allowed.isdisjoint(alternative_names(certificate)):
        raise web.HTTPForbidden(text="403: the client certificate has no allowed name")


def _authorities(context: ssl.SSLContext | None) -> set[bytes]:
    return set(context.get_ca_certs(binary_form=True)) if context else set()
