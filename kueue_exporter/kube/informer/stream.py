"""The lines of a watch's response."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import suppress

import aiohttp

from kueue_exporter.kube.failures import Reason, RequestFailed

# Ten times what etcd stores by default.
_LONGEST_EVENT = 16 * 2**20
# What one read takes. When this much is waiting there is nothing to gain by gathering more.
_FULL_READ = 256 * 2**10


class Lines:
    """Whole lines, as many as have arrived. aiohttp's own line reader gives up on a large object.

    Waking up costs several times as much as reading an event. So after each batch the kernel is asked to
    gather what follows for `gather` seconds. The first event after a quiet spell comes at once.
    """

    def __init__(self, response: aiohttp.ClientResponse, gather: float) -> None:
        self._body = response.content
        self._gather = gather
        self._gathering: asyncio.TimerHandle | None = None
        transport = response.connection and response.connection.transport
        # Only Linux is known to wake a reader when the mark is lowered again.
        can_gather = gather and sys.platform == "linux"
        self._socket = transport.get_extra_info("socket") if transport and can_gather else None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        unfinished = bytearray()
        async for chunk in self._body.iter_any():
            end = chunk.rfind(b"\n") + 1
            if end:
                yield b"".join((unfinished, memoryview(chunk)[:end]))
                unfinished.clear()
                self._start_gathering()
            unfinished += chunk[end:]
            if len(unfinished) > _LONGEST_EVENT:
                raise RequestFailed(Reason.BAD_RESPONSE, "the watch sent a line of more than 16 MiB")
        if unfinished.strip():
            raise RequestFailed(Reason.CONNECTION, "the watch ended in the middle of an event")

    def _start_gathering(self) -> None:
        if self._socket and not self._gathering:
            self._wake_at(_FULL_READ)
            self._gathering = asyncio.get_running_loop().call_later(self._gather, self._stop_gathering)

    def _stop_gathering(self) -> None:
        self._gathering = None
        self._wake_at(1)

    def _wake_at(self, size: int) -> None:
        with suppress(OSError):  # The watch may have ended meanwhile.
            if self._socket:
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)
