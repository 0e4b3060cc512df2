"""Asking the API server who a token is and where they may list jobs, and remembering it briefly."""

import asyncio
import hmac
import math
import secrets
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import msgspec
from aiolimiter import AsyncLimiter
from cachetools import LRUCache

from kueue_exporter.kube.client import Client
from kueue_exporter.kube.failures import Reason, RequestFailed

# A token for this audience is of no use at the API server.
AUDIENCE = "kueue-exporter"
# Stands where a namespace would, for the permission that Prometheus usually has.
METRICS_PATH = "/metrics"
# With the API server's own caches, a withdrawal takes effect within a minute.
REMEMBER_SECONDS = 20
# Among many namespaces a refusal is remembered for longer, so that a reader costs two reviews a second.
_SECONDS_FOR_EACH_REFUSAL = 0.5
_REVIEWS_AT_ONCE = 8
_MOST_UNKNOWN_NAMESPACES = 20
_TIMEOUT_SECONDS = 5
_MOST_REMEMBERED = 4096
# A burst, and the seconds in which it is earned again.
WRONG_TOKENS_OF_AN_ADDRESS, _WRONG_TOKENS_IN_ALL = (20, 10), (50, 10)
_WORKLOADS = {"group": "kueue.x-k8s.io", "resource": "workloads"}
_POD_GROUPS = {"group": "scheduling.run.ai", "resource": "podgroups"}
# It differs between the tokens of one account.
_CREDENTIAL_ID = "authentication.kubernetes.io/credential-id"

# Whether permission to list PodGroups in a namespace does as well as that to list Workloads.
IsForKai = Callable[[str], bool]


class TooManyWrongTokens(Exception):
    pass


class User(msgspec.Struct):
    username: str = ""
    uid: str = ""
    groups: list[str] = []
    extra: dict[str, list[str]] = {}


class _Status(msgspec.Struct):
    authenticated: bool = False
    user: User = msgspec.field(default_factory=User)
    audiences: list[str] = []
    allowed: bool = False


class _Review(msgspec.Struct):
    status: _Status


@dataclass
class _Address:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    wrong: AsyncLimiter = field(default_factory=lambda: AsyncLimiter(*WRONG_TOKENS_OF_AN_ADDRESS))


@dataclass
class _Session:
    user: User
    reviewed: float
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass
class _Permissions:
    # By namespace: whether it is allowed, and when that was asked.
    answers: dict[str, tuple[bool, float]] = field(default_factory=dict)
    # Namespaces that a request named and that we hold nothing of, with the time of each.
    unknown: dict[str, float] = field(default_factory=dict)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def room_for(self, names: set[str]) -> set[str]:
        """Only a few at a time, or made-up names would be a way to flood the API server."""
        now = time.monotonic()
        for name in [name for name, since in self.unknown.items() if now - since >= REMEMBER_SECONDS]:
            del self.unknown[name]
            self.answers.pop(name, None)
        for name in sorted(names - self.unknown.keys())[: _MOST_UNKNOWN_NAMESPACES - len(self.unknown)]:
            self.unknown[name] = now
        return names & self.unknown.keys()

    def is_due(self, namespace: str, keep_refusals: float) -> bool:
        allowed, asked = self.answers.get(namespace, (False, -math.inf))
        return time.monotonic() - asked >= (REMEMBER_SECONDS if allowed else keep_refusals)


class Reviews:
    """Where the API server gives no answer, RequestFailed is raised: no old answer stands in for it."""

    def __init__(self, client: Client) -> None:
        self._client = client
        # Only keyed digests of tokens are kept.
        self._secret = secrets.token_bytes()
        # Apart, so that no number of wrong tokens pushes a right one out.
        self._right: LRUCache[bytes, _Session] = LRUCache(_MOST_REMEMBERED)
        self._wrong: LRUCache[bytes, float] = LRUCache(_MOST_REMEMBERED)
        self._addresses: LRUCache[str | None, _Address] = LRUCache(_MOST_REMEMBERED)
        self._wrong_in_all = AsyncLimiter(*_WRONG_TOKENS_IN_ALL)
        self._permissions: LRUCache[bytes, _Permissions] = LRUCache(_MOST_REMEMBERED)

    async def user_of(self, token: str, address: str | None) -> User | None:
        """A token that was right before never waits behind wrong ones."""
        digest = hmac.digest(self._secret, token.encode(), "sha256")
        known = self._right.get(digest)
        source = self._addresses.setdefault(address, _Address())
        async with known.turn if known else source.turn:
            now, session = time.monotonic(), self._right.get(digest)
            if session and now - session.reviewed < REMEMBER_SECONDS:
                return session.user
            if now - self._wrong.get(digest, -math.inf) < REMEMBER_SECONDS:
                return None
            budgets = () if session else (source.wrong, self._wrong_in_all)
            if not all(budget.has_capacity() for budget in budgets):
                raise TooManyWrongTokens
            user = None
            try:
                user = await self._authenticate(token)
            finally:
                for budget in () if user else budgets:
                    if budget.has_capacity():
                        await budget.acquire()
            if user:
                self._right[digest] = _Session(user, now, session.turn if session else asyncio.Lock())
            else:
                self._right.pop(digest, None)
                self._wrong[digest] = now
            return user

    async def allowed(
        self, user: User, namespaces: Collection[str], is_for_kai: IsForKai, named: Collection[str] = ()
    ) -> set[str]:
        """Those in which the user may list jobs. The `named` ones are added, and asked about sooner."""
        extra = {key: values for key, values in user.extra.items() if key != _CREDENTIAL_ID}
        key = msgspec.json.encode((user.username, user.uid, user.groups, extra))
        permissions = self._permissions.setdefault(key, _Permissions())
        longest = max(REMEMBER_SECONDS, len(namespaces) * _SECONDS_FOR_EACH_REFUSAL)

        async def ask(namespace: str) -> None:
            asked = time.monotonic()
            permissions.answers[namespace] = await self._authorize(user, namespace, is_for_kai), asked

        async with permissions.turn:
            asked = [*namespaces, *permissions.room_for(set(named).difference(namespaces))]
            due = [n for n in asked if permissions.is_due(n, REMEMBER_SECONDS if n in named else longest)]
            for start in range(0, len(due), _REVIEWS_AT_ONCE):
                await asyncio.gather(*map(ask, due[start : start + _REVIEWS_AT_ONCE]))
            return {namespace for namespace in asked if permissions.answers[namespace][0]}

    async def _authenticate(self, token: str) -> User | None:
        for audiences in ([], [AUDIENCE]):
            status = await self._review("authentication", "TokenReview", token=token, audiences=audiences)
            if status.authenticated and status.user.username and set(audiences) <= set(status.audiences):
                return status.user
        return None

    async def _authorize(self, user: User, namespace: str, is_for_kai: IsForKai) -> bool:
        if namespace == METRICS_PATH:
            return await self._may(user, nonResourceAttributes={"verb": "get", "path": METRICS_PATH})
        listing = {"verb": "list", "namespace": namespace}
        if await self._may(user, resourceAttributes=listing | _WORKLOADS):
            return True
        return is_for_kai(namespace) and await self._may(user, resourceAttributes=listing | _POD_GROUPS)

    async def _may(self, user: User, **what: dict[str, str]) -> bool:
        who = {"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra}
        return (await self._review("authorization", "SubjectAccessReview", **who, **what)).allowed

    async def _review(self, group: str, kind: str, **spec: Any) -> _Status:
        version = f"{group}.k8s.io/v1"
        body = {"apiVersion": version, "kind": kind, "spec": spec}
        answer = await self._client.review(f"/apis/{version}/{kind.lower()}s", body, _TIMEOUT_SECONDS)
        try:
            return msgspec.json.decode(answer, type=_Review).status
        except msgspec.DecodeError:
            raise RequestFailed(Reason.BAD_RESPONSE, f"the answer to a {kind} cannot be read") from None
