"""Serving an application on an address, behind whatever the web config file asks for."""

import asyncio
import ipaddress
import logging
import os
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aiohttp import hdrs, web
from aiohttp.http import RawRequestMessage
from aiohttp.http_exceptions import HttpProcessingError

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.web.address import parse_listen_address
from kueue_exporter.web.connections import Connections
from kueue_exporter.web.security.access import Access

if TYPE_CHECKING:
    from kueue_exporter.web.security.policy import Policy

# aiohttp waits this long for open requests, and as long again after cancelling them.
_SHUTDOWN_SECONDS = 0.05
# Longer than any usual scrape interval, so that Prometheus keeps its connection.
_KEEPALIVE_SECONDS = 330
_BACKLOG = 512


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs each malformed request with the offending line, which can be an Authorization header."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError | ConnectionError)


_http_log = logging.getLogger(f"{__name__}.http")
_http_log.addFilter(_is_our_fault)


@asynccontextmanager
async def serving(
    app: web.Application, listen_address: str, config_file: Path | None = None, access: Access | None = None
) -> AsyncIterator[str]:
    """Serve `app`, which must not have been started, and yield its URL."""
    try:
        host, port = parse_listen_address(listen_address)
    except ValueError as error:
        raise ExporterError(f"cannot listen: {error}") from None
    policy = _protect(app, config_file)

    def tls() -> ssl.SSLContext | None:
        current = policy()
        return current.context if current else None

    connections = Connections(tls)
    app.middlewares.insert(0, connections.middleware)
    runner = web.AppRunner(
        app,
        access_log=None,
        logger=_http_log,
        shutdown_timeout=_SHUTDOWN_SECONDS,
        keepalive_timeout=_KEEPALIVE_SECONDS,
        # A request's body is small, and never compressed.
        auto_decompress=False,
        lingering_time=1,
    )
    async with AsyncExitStack() as stack:
        try:
            family, address = await asyncio.to_thread(_resolve, host, port)
            if access:
                access.check(listen_address, ipaddress.ip_address(address[0]).is_loopback, policy())
            listener = stack.enter_context(
                socket.create_server(
                    address, family=family, backlog=_BACKLOG, dualstack_ipv6=_is_dual_stack(host)
                )
            )
        except (OSError, UnicodeError) as error:
            raise ExporterError(f"cannot listen on {listen_address}: {_reason(error)}") from None
        await runner.setup()
        stack.push_async_callback(connections.close)
        stack.push_async_callback(runner.cleanup)
        assert runner.server is not None
        _ignore_unused_parts(runner.server)
        accepting = asyncio.create_task(connections.accept_forever(listener, runner.server))
        stack.push_async_callback(asyncio.wait, [accepting])
        stack.callback(accepting.cancel)
        shown = "localhost" if host is None else f"[{host}]" if ":" in host else host
        yield f"{'https' if tls() else 'http'}://{shown}:{listener.getsockname()[1]}"


def _protect(app: web.Application, config_file: Path | None) -> Callable[[], "Policy | None"]:
    if config_file is None:
        return lambda: None
    # Imported here because bcrypt and YAML cost memory that is not always needed.
    from kueue_exporter.web.security.guard import Guard

    guard = Guard(config_file)
    app.middlewares.insert(0, guard.middleware)
    app.on_response_prepare.append(guard.add_headers)
    return guard.policy


def _ignore_unused_parts(server: web.Server) -> None:
    """aiohttp logs a traceback for a bad host in the request line, or a bad Expect. We need neither."""
    make_request = server.request_factory

    def without_them(message: RawRequestMessage, *rest: Any) -> web.BaseRequest:
        if message.url.absolute:
            message = message._replace(url=message.url.relative())
        if hdrs.EXPECT in message.headers:
            headers = message.headers.copy()
            del headers[hdrs.EXPECT]
            message = message._replace(headers=type(message.headers)(headers))
        return make_request(message, *rest)

    server.request_factory = without_them


def _is_dual_stack(host: str | None) -> bool:
    return host in (None, "::") and socket.has_dualstack_ipv6()


def _resolve(host: str | None, port: int) -> tuple[socket.AddressFamily, tuple[Any, ...]]:
    if _is_dual_stack(host):
        return socket.AF_INET6, ("::", port)
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    # IPv4 first, as Go's exporters choose for a name that has both.
    family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, address


def _reason(error: OSError | UnicodeError) -> str:
    if isinstance(error, socket.gaierror | UnicodeError):
        return "no such host"
    return os.strerror(error.errno).lower() if error.errno else str(error)
