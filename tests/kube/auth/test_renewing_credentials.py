"""Token files, plugins and OIDC, as time passes and as they fail."""

import asyncio
import base64
import json
import ssl
import time
from types import SimpleNamespace

import pytest
from aiohttp import web

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.times import format_time
from kueue_exporter.kube.auth import credentials as credentials_module
from kueue_exporter.kube.auth import plugin as plugin_module
from kueue_exporter.kube.auth import provider as provider_module
from kueue_exporter.kube.auth.credentials import Credentials
from tests.support.certificates import Authority
from tests.support.kubeconfigs import EXEC_VERSION, Plugin, exec_credential, write_kubeconfig
from tests.support.programs import SECRET, eventually

CLUSTER = {"server": "https://127.0.0.1:1", "insecure-skip-tls-verify": True}


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=int(time.time()))
    monkeypatch.setattr(
        credentials_module, "time", SimpleNamespace(time=lambda: clock.now, monotonic=lambda: clock.now)
    )
    return clock


@pytest.fixture
def credentials_of(tmp_path):
    return lambda user: Credentials(write_kubeconfig(tmp_path / "config", CLUSTER, user))


async def token(credentials):
    return dict((await credentials.get()).server.headers)["Authorization"].removeprefix("Bearer ")


async def failure(credentials):
    with pytest.raises(ExporterError) as failed:
        await credentials.get()
    assert SECRET not in str(failed.value)
    return str(failed.value)


async def test_a_token_file_is_read_again_and_outlives_a_gap(tmp_path, clock, credentials_of):
    file = tmp_path / "token"
    file.write_text("first\n")
    credentials = credentials_of({"tokenFile": "token"})
    (tmp_path / "config").unlink()
    file.write_text("")
    clock.now += 60
    assert await token(credentials) == "first"
    file.write_text("second")
    clock.now += 60
    assert await token(credentials) == "second"
    file.unlink()
    credentials.refused(await credentials.get())
    assert "cannot read token file" in await failure(credentials)


async def test_switching_the_current_context_does_not_move_us(tmp_path, clock, credentials_of):
    credentials, path = credentials_of({"token": "first"}), tmp_path / "config"
    config = json.loads(path.read_text().replace("first", "second"))
    config["contexts"].append({"name": "other", "context": {"cluster": "test"}})
    path.write_text(json.dumps(config | {"current-context": "other"}))
    clock.now += 60
    assert await token(credentials) == "second"


async def test_a_plugin_runs_once_for_all_and_its_token_serves_until_it_expires(
    tmp_path, clock, credentials_of
):
    plugin = Plugin(tmp_path)
    plugin.issue(token="first", expirationTimestamp=format_time(clock.now + 600))
    credentials = credentials_of(plugin.user)
    assert await asyncio.gather(*(token(credentials) for _ in range(10))) == ["first"] * 10
    clock.now += 500
    assert (await token(credentials), plugin.runs) == ("first", 1)
    plugin.write("exit 1")
    clock.now += 50
    assert (await token(credentials), await token(credentials), plugin.runs) == ("first", "first", 2)
    clock.now += 50
    assert "failed with exit status 1" in await failure(credentials)


async def test_a_token_without_expiry_is_renewed_when_refused_and_not_in_a_hot_loop(tmp_path, credentials_of):
    plugin = Plugin(tmp_path)
    plugin.issue(token="first", expirationTimestamp=None, clientKeyData=None)
    credentials, started = credentials_of(plugin.user), time.monotonic()
    first = await credentials.get()
    plugin.issue(token="second")
    assert await token(credentials) == "first"
    credentials.refused(first)
    assert await token(credentials) == "second"
    assert time.monotonic() - started >= 1
    credentials.refused(first)
    assert (await token(credentials), plugin.runs) == ("second", 2)


async def test_a_plugin_gets_its_arguments_environment_and_cluster(tmp_path, credentials_of):
    entry = {"args": ["a b"], "env": [{"name": "WHO", "value": "me"}], "provideClusterInfo": True}
    plugin = Plugin(
        tmp_path, 'echo "$1,$WHO" > given; echo "$KUBERNETES_EXEC_INFO" > info; cat answer', **entry
    )
    plugin.issue(token="first")
    await credentials_of(plugin.user).get()
    assert (tmp_path / "given").read_text() == "a b,me\n"
    spec = {"interactive": False, "cluster": CLUSTER}
    assert json.loads((tmp_path / "info").read_text()) == {
        "apiVersion": EXEC_VERSION,
        "kind": "ExecCredential",
        "spec": spec,
    }


@pytest.mark.parametrize(
    ("script", "entry", "expected"),
    [
        (f"echo {SECRET}; echo {SECRET} >&2; exit 2", {}, "failed with exit status 2"),
        (f"echo {SECRET}", {}, "printed no ExecCredential"),
        (f"echo '{exec_credential()}'", {}, "printed no ExecCredential"),
        (f"echo '{exec_credential(clientCertificateData=SECRET)}'", {}, "not a valid pair"),
        ("yes", {}, "printed more than 1 MiB"),
        (
            "",
            {"command": "./absent", "installHint": "Install\nit."},
            "No such file or directory. Install it.",
        ),
        ("", {"env": [SECRET]}, "exec entry in the kubeconfig is malformed"),
    ],
    ids=["fails", "no JSON", "no token", "no certificate", "floods", "absent", "malformed"],
)
async def test_a_plugin_that_fails_is_never_a_reason_to_go_on_anonymously(
    tmp_path, credentials_of, capfd, script, entry, expected
):
    assert expected in await failure(credentials_of(Plugin(tmp_path, script, **entry).user))
    assert SECRET not in "".join(capfd.readouterr())


async def test_a_plugin_that_hangs_is_ended_with_its_children(tmp_path, credentials_of, monkeypatch):
    monkeypatch.setattr(plugin_module, "_TIMEOUT_SECONDS", 2)
    plugin = Plugin(tmp_path, Plugin.HANG)
    assert "gave no answer in 2 s" in await failure(credentials_of(plugin.user))
    eventually(lambda: not plugin.hanging())


def id_token(lifetime, number=0):
    claims = json.dumps({"exp": int(time.time()) + lifetime, "number": number}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"


@pytest.fixture
async def issuer(tmp_path, aiohttp_server, monkeypatch):
    """An OIDC issuer on loopback. Each refresh token is good once, and each id token is about to expire."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    state = SimpleNamespace(issued=[], asked=0, awake=asyncio.Event())
    state.awake.set()

    async def describe(request):
        state.asked += 1
        await state.awake.wait()
        return web.json_response({"token_endpoint": str(request.url.with_path("/token"))})

    async def refresh(request):
        if (await request.post())["refresh_token"] != f"{SECRET}-{len(state.issued)}":
            return web.json_response({"error": "invalid_grant", "error_description": SECRET}, status=400)
        state.issued.append(id_token(10, len(state.issued)))
        tokens = {"id_token": state.issued[-1], "refresh_token": f"{SECRET}-{len(state.issued)}"}
        return web.json_response(tokens | {"access_token": "unused", "token_type": "Bearer"})

    app, tls = web.Application(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    app.add_routes([web.get("/.well-known/openid-configuration", describe), web.post("/token", refresh)])
    tls.load_cert_chain(*Authority(tmp_path).issue("issuer"))
    server = await aiohttp_server(app, ssl=tls)
    state.config = {
        "idp-issuer-url": f"https://127.0.0.1:{server.port}",
        "idp-certificate-authority": "ca.crt",
        "client-id": "kubectl",
        "id-token": id_token(-10),
        "refresh-token": f"{SECRET}-0",
    }
    state.user = {"auth-provider": {"name": "oidc", "config": state.config}}
    yield state
    state.awake.set()


async def test_oidc_is_refreshed_again_and_again_and_the_file_is_left_alone(
    tmp_path, clock, credentials_of, issuer
):
    credentials = credentials_of(issuer.user)
    written, tokens = (tmp_path / "config").read_bytes(), []
    for _ in range(2):
        tokens.append(await token(credentials))
        clock.now += 60
    assert tokens[0] in issuer.issued
    assert tokens[0] != tokens[1] == issuer.issued[-1]
    assert (tmp_path / "config").read_bytes() == written


async def test_an_oidc_issuer_that_refuses(credentials_of, issuer):
    issuer.config["refresh-token"] = "revoked"
    assert "log in again" in await failure(credentials_of(issuer.user))
    assert issuer.asked == 1


async def test_an_oidc_issuer_that_is_not_trusted_is_not_asked(credentials_of, issuer):
    del issuer.config["idp-certificate-authority"]
    assert "gave no token" in await failure(credentials_of(issuer.user))
    assert issuer.asked == 0


async def test_an_oidc_issuer_that_hangs(credentials_of, issuer, monkeypatch):
    monkeypatch.setattr(provider_module, "_TIMEOUT_SECONDS", 0.3)
    issuer.awake.clear()
    assert "gave no answer" in await failure(credentials_of(issuer.user))
