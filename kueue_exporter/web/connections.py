"""Accepting connections so that slow, silent or numerous clients cannot use up files or memory."""

import asyncio
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from kueue_exporter.base.logs import get_logger

log = get_logger(__name__)

TlsSource = Callable[[], ssl.SSLContext | None]

# Well under the usual limit of 1024 files, which the watches share. One with TLS takes about 300 KiB.
MAX_CONNECTIONS = 256
HANDSHAKE_SECONDS = 10
SEND_SECONDS = 60
# For this long, a connection with a request in progress counts as more recent than any new one.
_BUSY_SECONDS = 3
_RETRY_SECONDS = 0.5
_PIECE_BYTES = 64 * 1024
# Of the answers that clients have yet to read.
MAX_UNSENT_BYTES = 32 * 2**20


class Connections:
    """aiohttp's own sites have no limit on connections."""

    def __init__(self, tls: TlsSource) -> None:
        self._tls = tls
        self._sockets: dict[int, socket.socket] = {}
        self._quiet_since: dict[int, float] = {}
        self._unsent: dict[asyncio.Transport, bytes] = {}

    async def accept_forever(self, listener: socket.socket, server: web.Server) -> None:
        listener.setblocking(False)
        async with asyncio.TaskGroup() as handshakes:
            while True:
                try:
                    sock, _ = await asyncio.get_running_loop().sock_accept(listener)
                except OSError as error:
                    log.warning("cannot accept a connection", error=str(error))
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
                self._make_room()
                self._sockets[sock.fileno()], self._quiet_since[sock.fileno()] = sock, time.monotonic()
                handshakes.create_task(self._hand_over(sock, server))
                # While clients are waiting, sock_accept returns without a pause.
                await asyncio.sleep(0)

    async def close(self) -> None:
        """End the connections whose clients neither read nor answer a TLS goodbye."""
        for sock in self._sockets.values():
            _drop(sock)
        await asyncio.sleep(0.01)

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Requests sent back to back on one connection would otherwise be answered without a pause.
        await asyncio.sleep(0)
        sock = request.get_extra_info("socket")
        number = sock.fileno() if sock else -1
        self._quiet_since[number] = time.monotonic() + _BUSY_SECONDS
        try:
            response = await handler(request)
            await self._send_if_large(request, response)
            return response
        finally:
            self._quiet_since[number] = time.monotonic()

    async def _send_if_large(self, request: web.Request, response: web.StreamResponse) -> None:
        """Written whole, a large scrape would be copied into the buffer of every client that reads slowly."""
        transport = request.transport
        if transport is None or not isinstance(response, web.Response) or response.compression:
            return
        body = response.body
        if not isinstance(body, bytes) or len(body) <= _PIECE_BYTES:
            return
        response.headers[hdrs.CONTENT_LENGTH] = str(len(body))
        response.body = _pieces(body)
        if request.path != "/metrics":
            self._drop_slowest()
            self._unsent[transport] = body
        try:
            async with asyncio.timeout(SEND_SECONDS):
                await response.prepare(request)
                await response.write_eof()
        except (TimeoutError, ConnectionError):
            transport.abort()
        finally:
            self._unsent.pop(transport, None)

    def _drop_slowest(self) -> None:
        """An answer that several readers share counts once."""
        while sum({id(body): len(body) for body in self._unsent.values()}.values()) > MAX_UNSENT_BYTES:
            slowest = next(iter(self._unsent))
            del self._unsent[slowest]
            slowest.abort()

    def _make_room(self) -> None:
        """At the limit, the connection that has been quiet the longest gives way to the new one."""
        self._sockets = {number: sock for number, sock in self._sockets.items() if sock.fileno() >= 0}
        if len(self._sockets) >= MAX_CONNECTIONS:
            _drop(self._sockets.pop(min(self._sockets, key=self._quiet_since.__getitem__)))

    async def _hand_over(self, sock: socket.socket, server: web.Server) -> None:
        context = self._tls()
        try:
            transport, _ = await asyncio.get_running_loop().connect_accepted_socket(
                server, sock, ssl=context, ssl_handshake_timeout=HANDSHAKE_SECONDS if context else None
            )
        except OSError as error:
            log.debug("handshake failed", error=str(error) or type(error).__name__)
            return
        if context and not transport.is_closing():
            # A TLS transport would hold eight times as much for a client that does not read.
            transport.set_write_buffer_limits(_PIECE_BYTES)


def _drop(sock: socket.socket) -> None:
    # The transport owns the socket, and closes it on seeing the end.
    with suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


async def _pieces(body: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(body), _PIECE_BYTES):
        yield body[start : start + _PIECE_BYTES]
