"""`--web.auth kubernetes`: a bearer token on every request, which a browser sends as a cookie."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from urllib.parse import quote

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from kueue_exporter.base.logs import get_logger
from kueue_exporter.base.text import NAMESPACE_NAME
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.failures import Reason, RequestFailed
from kueue_exporter.kube.resource import ALL_NAMESPACES
from kueue_exporter.web import runbooks
from kueue_exporter.web.query import read_values
from kueue_exporter.web.security.namespaces import Namespaces
from kueue_exporter.web.security.reviews import METRICS_PATH, Reviews, TooManyWrongTokens, User
from kueue_exporter.web.security.scrapers import Scrapers
from kueue_exporter.web.security.viewer import VIEWER, Viewer
from kueue_exporter.web.templating import make_templates, root_of

log = get_logger(__name__)

COOKIE = "kueue-exporter-token"
# Browsers drop a cookie of over 4,096 bytes.
_LONGEST_COOKIE_TOKEN = 4000
_TOKEN = re.compile(r"[!-~]+")
_PUBLIC = ("/healthz", "/readyz", "/static", "/login", "/logout", *runbooks.ROUTES)
_LOG_EVERY_SECONDS = 60
_SHARE_OF_CPU_FOR_NAMESPACES = 0.02


class _Refused(Exception):
    def __init__(self, status: int, problem: str) -> None:
        super().__init__(problem)
        self.status = status


class SignIn:
    def __init__(self, exporter: Exporter, reviews: Reviews) -> None:
        self._exporter = exporter
        self._reviews = reviews
        self._scrapers = Scrapers()
        self._form = make_templates().get_template("sign_in.html")
        self._next_log = 0.0
        self._known_namespaces = Namespaces()
        self._known_until = 0.0

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/login", self._show_form),
            web.post("/login", self._login),
            web.post("/logout", _logout),
        ]

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        resource = request.match_info.route.resource
        route = resource.canonical if resource else ""
        if route in _PUBLIC:
            return await handler(request)
        scheme, _, token = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        token = token if scheme.lower() == "bearer" else request.cookies.get(COOKIE, "")
        try:
            with self._refusing_unchecked():
                if route == METRICS_PATH:
                    viewer = await self._scrapers.admit(token, partial(self._scraper, request, token))
                else:
                    viewer = await self._reader(request, token)
        except _Refused as refusal:
            return self._refusal(request, refusal, request.rel_url.raw_path_qs)
        request[VIEWER] = viewer
        return await handler(request)

    async def _scraper(self, request: web.Request, token: str) -> Viewer:
        user = await self._user(request, token)
        if await self._reviews.allowed(user, [ALL_NAMESPACES, METRICS_PATH], self._is_for_kai):
            return Viewer(user.username)
        raise _Refused(403, "This needs permission to list Workloads in every namespace, or to get /metrics.")

    async def _reader(self, request: web.Request, token: str) -> Viewer:
        user = await self._user(request, token)
        if await self._reviews.allowed(user, [ALL_NAMESPACES], self._is_for_kai):
            return Viewer(user.username)
        named = {request.match_info.get("namespace", ""), *read_values(request, "namespace")}
        named = set(filter(NAMESPACE_NAME.fullmatch, named))
        allowed = await self._reviews.allowed(user, self._namespaces().known, self._is_for_kai, named)
        return Viewer(user.username, frozenset(allowed))

    def _is_for_kai(self, namespace: str) -> bool:
        return self._namespaces().is_for_kai(namespace)

    def _namespaces(self) -> Namespaces:
        """Finding them takes a pass over the cache, which a crowd would ask for before it waits its turn."""
        if time.monotonic() >= self._known_until:
            began = time.thread_time()
            self._known_namespaces = Namespaces.of(self._exporter.stores)
            self._known_until = time.monotonic() + (time.thread_time() - began) / _SHARE_OF_CPU_FOR_NAMESPACES
        return self._known_namespaces

    async def _user(self, request: web.Request, token: str) -> User:
        token = token.strip()
        if not token:
            raise _Refused(401, "A Kubernetes bearer token is required.")
        try:
            user = await self._reviews.user_of(token, request.remote) if _TOKEN.fullmatch(token) else None
        except TooManyWrongTokens:
            raise _Refused(429, "Too many wrong tokens have been tried. Try again in a moment.") from None
        if user is None:
            raise _Refused(401, "The token is wrong, or has expired.")
        return user

    @contextmanager
    def _refusing_unchecked(self) -> Iterator[None]:
        try:
            yield
        except RequestFailed as failure:
            # Only the reason: a proxy's error page may quote the token.
            problem = f"The exporter cannot check tokens at the API server ({failure.reason})."
            if failure.reason is Reason.FORBIDDEN:
                problem += " It needs create on tokenreviews and subjectaccessreviews."
            if time.monotonic() >= self._next_log:
                self._next_log = time.monotonic() + _LOG_EVERY_SECONDS
                log.error("refusing requests", problem=problem)
            raise _Refused(503, problem) from None

    async def _show_form(self, request: web.Request) -> web.Response:
        return self._page(request, 200, "", "")

    async def _login(self, request: web.Request) -> web.Response:
        _refuse_other_sites(request)
        try:
            form = await request.post()
        except (ValueError, LookupError):
            raise web.HTTPBadRequest from None
        wanted = str(form.get("next", ""))
        # As it is pasted from a terminal that wrapped it, or from a header.
        token = "".join(str(form.get("token", "")).strip().removeprefix("Bearer ").split())
        try:
            if len(token) > _LONGEST_COOKIE_TOKEN:
                raise _Refused(400, "The token is too long for a cookie. Sign in through a proxy instead.")
            with self._refusing_unchecked():
                await self._user(request, token)
        except _Refused as refusal:
            return self._refusal(request, refusal, wanted)
        # Whatever follows ./ stays on this site.
        response = _redirect("./" + quote(wanted.lstrip("/"), safe="/?=&%,+", errors="replace"))
        secure = request.secure or request.headers.get(hdrs.ORIGIN, "").startswith("https:")
        # With no path, the cookie stays under a proxy's prefix.
        response.set_cookie(COOKIE, token, path="", httponly=True, samesite="Lax", secure=secure)
        return response

    def _refusal(self, request: web.Request, refusal: _Refused, wanted: str) -> web.Response:
        if "text/html" in request.headers.get(hdrs.ACCEPT, ""):
            response = self._page(request, refusal.status, str(refusal), wanted)
        else:
            response = web.json_response({"error": str(refusal)}, status=refusal.status)
        if refusal.status == 401:
            response.headers[hdrs.WWW_AUTHENTICATE] = 'Bearer realm="kueue-exporter"'
        elif refusal.status in (429, 503):
            response.headers[hdrs.RETRY_AFTER] = "1"
        return response

    def _page(self, request: web.Request, status: int, problem: str, wanted: str) -> web.Response:
        html = self._form.render(root=root_of(request), problem=problem, wanted=wanted)
        return web.Response(text=html, status=status, content_type="text/html")


async def _logout(request: web.Request) -> web.Response:
    _refuse_other_sites(request)
    response = _redirect("./login")
    response.del_cookie(COOKIE, path="")
    return response


def _refuse_other_sites(request: web.Request) -> None:
    """Or another site could sign a reader in as someone else. Sec-Fetch-Site comes only over HTTPS."""
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get(hdrs.ORIGIN)
    if site != "same-origin" if site else origin and origin.partition("://")[2] != request.host:
        raise web.HTTPForbidden(text="403: the form was sent from another site")


def _redirect(location: str) -> web.Response:
    return web.Response(status=303, headers={hdrs.LOCATION: location})
