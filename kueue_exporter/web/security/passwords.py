"""Checking passwords so that wrong ones cost neither the watches nor a known scraper their turn."""

import asyncio
import base64
import hmac
import secrets
import time
from dataclasses import dataclass, field

import bcrypt
from aiohttp import hdrs, web

# Requests of one address that may wait for bcrypt, abandoned ones included.
MAX_WAITING = 128
_MAX_REMEMBERED = 1024
# bcrypt reads no further, and Go's library ignores the rest where Python's raises.
_MAX_PASSWORD_BYTES = 72


@dataclass(slots=True)
class _Queue:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    length: int = 0


class Passwords:
    """One bcrypt at a time, off the event loop. Addresses take turns, and known answers do not wait."""

    def __init__(self) -> None:
        self._secret = secrets.token_bytes()
        # Apart, so that no number of wrong passwords pushes a right one out.
        self._right: dict[bytes, None] = {}
        self._wrong: dict[bytes, None] = {}
        self._queues: dict[str | None, _Queue] = {}
        self._turn = asyncio.Lock()
        self._rest_until = 0.0

    async def accept(self, request: web.Request, users: dict[str, str]) -> bool:
        scheme, _, encoded = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        try:
            name, colon, password = base64.b64decode(encoded.strip(), validate=True).partition(b":")
            user = name.decode()
        except ValueError:
            return False
        if scheme.lower() != "basic" or not colon:
            return False
        password = password[:_MAX_PASSWORD_BYTES]
        # An unknown user costs as much as a known one, so that timing does not tell them apart.
        hashed = users.get(user, next(iter(users.values()))).encode()
        digest = hmac.digest(self._secret, b"%b:%d%b:%b" % (hashed, user in users, name, password), "sha256")
        if not self._is_known(digest):
            await self._check_in_turn(request, digest, password, hashed, user in users)
        return digest in self._right

    def _is_known(self, digest: bytes) -> bool:
        return digest in self._right or digest in self._wrong

    async def _check_in_turn(
        self, request: web.Request, digest: bytes, password: bytes, hashed: bytes, user_exists: bool
    ) -> None:
        address = request.remote
        queue = self._queues.setdefault(address, _Queue())
        if queue.length >= MAX_WAITING:
            raise web.HTTPTooManyRequests(headers={hdrs.RETRY_AFTER: "5"})
        queue.length += 1
        try:
            async with queue.lock, self._turn:
                if request.transport is None or self._is_known(digest):
                    return
                await asyncio.sleep(self._rest_until - time.monotonic())
                started = time.monotonic()
                right = await asyncio.to_thread(bcrypt.checkpw, password, hashed) and user_exists
                if not right:
                    # Resting as long as it took keeps guessing to half of one core.
                    self._rest_until = 2 * time.monotonic() - started
                _remember(self._right if right else self._wrong, digest)
        finally:
            queue.length -= 1
            if not queue.length:
                del self._queues[address]


def _remember(digests: dict[bytes, None], digest: bytes) -> None:
    digests[digest] = None
    if len(digests) > _MAX_REMEMBERED:
        del digests[next(iter(digests))]
