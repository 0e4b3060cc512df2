import asyncio
import base64
import logging
import threading

import bcrypt
import pytest

from kueue_exporter.web.security import passwords
from tests.support.web_config import PASSWORD, Site, basic, fetch, hashed, served, status


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.write(basic_auth_users={"alice": hashed(), "bob": hashed("bob's")})
    return site


@pytest.fixture
def checks(monkeypatch):
    """The passwords that reach bcrypt, in order. Checks wait while `gate` is closed."""

    class Checks(list):
        gate = threading.Event()

    seen, real = Checks(), bcrypt.checkpw

    def checkpw(password, hashed_password):
        seen.append(password.decode())
        seen.gate.wait(60)
        return real(password, hashed_password)

    monkeypatch.setattr(bcrypt, "checkpw", checkpw)
    seen.gate.set()
    yield seen
    seen.gate.set()


def raw(content, scheme="Basic"):
    return {"Authorization": f"{scheme} {base64.b64encode(content).decode()}"}


@pytest.mark.parametrize(
    "headers",
    [
        {},
        basic("alice", "wrong"),
        basic("alice", ""),
        basic("bob"),
        basic("mallory"),
        basic(""),
        basic("alice", "x" * 500),
        basic("alice", PASSWORD + "\0"),
        raw(b"alice"),
        raw(b"\xff:\xfe"),
        raw(f"alice:{PASSWORD}".encode(), "Bearer"),
        {"Authorization": "Basic é!"},
        {"Authorization": "Basic"},
    ],
)
async def test_anything_but_the_right_password_is_refused(site, headers, caplog):
    caplog.set_level(logging.DEBUG, "kueue_exporter")
    async with served(site.path) as url:
        assert await status(url, headers=basic("alice")) == 200
        for _ in range(2):
            response = await fetch(url, headers=headers)
            assert response.status == 401
            assert response.headers["WWW-Authenticate"].startswith("Basic")
    assert not caplog.records


async def test_passwords_work_as_they_do_in_go_exporters(site):
    users = {"htpasswd": hashed().replace("$2b$", "$2y$"), "zoë": hashed("pä:ss"), 7: hashed("x" * 72)}
    async with served(site.write(basic_auth_users=users)) as url:
        for user, password in [("htpasswd", PASSWORD), ("zoë", "pä:ss"), ("7", "x" * 100)]:
            assert await status(url, headers=basic(user, password)) == 200


async def test_each_password_is_hashed_once_and_an_unknown_user_is_too(site, checks):
    attempts = [basic("alice"), basic("alice", "wrong"), basic("mallory", "guess")] * 5
    async with served(site.path) as url:
        assert await asyncio.gather(*(status(url, headers=one) for one in attempts)) == [200, 401, 401] * 5
    assert sorted(checks) == [PASSWORD, "guess", "wrong"]


async def test_wrong_passwords_hold_up_neither_probes_nor_other_clients(site, checks, monkeypatch):
    monkeypatch.setattr(passwords, "MAX_WAITING", 20)
    async with served(site.path) as url:
        assert await status(url, headers=basic("alice")) == 200
        checks.gate.clear()
        guesses = [asyncio.create_task(status(url, headers=basic("alice", str(n)))) for n in range(21)]
        assert await next(asyncio.as_completed(guesses)) == 429
        newcomer = asyncio.create_task(status(url, source="127.0.0.2", headers=basic("bob", "bob's")))
        for _ in range(3):
            assert await status(f"{url}/healthz") == 200
            assert await status(url, headers=basic("alice")) == 200
        assert len(checks) <= 2
        checks.gate.set()
        assert await newcomer == 200
        assert sorted(await asyncio.gather(*guesses)) == [401] * 20 + [429]
    assert checks.index("bob's") == 2


async def test_a_changed_password_takes_effect_at_once(site):
    async with served(site.path) as url:
        assert await status(url, headers=basic("alice")) == 200
        site.write(basic_auth_users={"alice": hashed("new")})
        assert await status(url, headers=basic("alice")) == 401
        assert await status(url, headers=basic("bob", "bob's")) == 401
        assert await status(url, headers=basic("alice", "new")) == 200


@pytest.mark.parametrize("content", ["", "basic_auth_users:\n", "basic_auth_users: [", None])
async def test_a_damaged_file_keeps_the_door_shut_and_is_logged_once(site, content, caplog):
    async with served(site.path) as url:
        site.path.unlink()
        if content is not None:
            site.path.write_text(content)
        assert await status(url) == 401
        assert await status(url, headers=basic("alice")) == 200
        assert caplog.text.count("keeping the previous web config") == 1
        site.write(basic_auth_users={"carol": hashed()})
        assert await status(url, headers=basic("carol")) == 200


async def test_headers_are_set_on_every_answer(site):
    headers = {"X-Frame-Options": "deny", "X-XSS-Protection": 1, "Content-Security-Policy": ""}
    site.write(http_server_config={"headers": headers}, basic_auth_users={"alice": hashed()})
    async with served(site.path) as url:
        for route, credentials in [("/", {}), ("/healthz", {}), ("/large", basic("alice"))]:
            found = (await fetch(url + route, headers=credentials)).headers
            assert [found.get(name) for name in headers] == ["deny", "1", None]


async def test_the_rate_limit_spares_the_probes(site):
    async with served(site.write(rate_limit={"interval": "1h", "burst": 2})) as url:
        routes = ["/healthz", "/", "/metrics", "/", "/readyz"]
        assert [await status(url + route) for route in routes] == [200, 200, 200, 429, 200]
