"""Each way to prove who we are, against the real API server."""

import asyncio
import base64
import json
import time

import pytest
from aiohttp import web

from kueue_exporter.base.times import format_time
from kueue_exporter.kube.auth import kubeconfig
from kueue_exporter.kube.auth.credentials import Credentials
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.failures import Reason, RequestFailed
from tests.support.certificates import Authority
from tests.support.cluster import ADMIN_TOKEN
from tests.support.fault_proxy import EVERYTHING, FaultProxy, answer
from tests.support.faults import Scene, Watcher
from tests.support.kubeconfigs import Plugin, write_kubeconfig
from tests.support.programs import SECRET, eventually, free_port


@pytest.fixture(scope="module")
def cluster(cluster):
    cluster.install("kueue-v0.19.2", small=True)
    return cluster


@pytest.fixture
def config(cluster, tmp_path):
    def write(user, **settings):
        entry = {"server": cluster.url, "certificate-authority": str(cluster.authority.path)}
        return write_kubeconfig(tmp_path / "config", entry | settings, user)

    return write


async def read(path, request="/apis/kueue.x-k8s.io/v1beta2/workloads"):
    async with Client(Credentials(path)) as client:
        return json.loads(await client.get(request, {}, 60))


async def refusal(path):
    with pytest.raises(RequestFailed) as refused:
        await read(path)
    assert SECRET not in str(refused.value)
    return refused.value


async def who_am_i(path):
    """A user without permissions is named in the refusal. The exporter has no verb to ask with."""
    failure = await refusal(path)
    assert failure.reason is Reason.FORBIDDEN
    return str(failure).split('User "')[1].split('"')[0]


def inline(path):
    return base64.b64encode(path.read_bytes()).decode()


async def test_a_client_certificate_inline_as_files_and_from_a_plugin(cluster, config, tmp_path):
    certificate, key = cluster.authority.issue("carol")
    (tmp_path / "carol.key").write_bytes(key.read_bytes())
    plugin = Plugin(tmp_path)
    plugin.issue(clientCertificateData=certificate.read_text(), clientKeyData=key.read_text())
    for user in (
        {"client-certificate-data": inline(certificate), "client-key-data": inline(key)},
        {"client-certificate": str(certificate), "client-key": "carol.key"},
        plugin.user,
    ):
        assert await who_am_i(config(user)) == "carol"


async def test_impersonation(config):
    user = {"token": ADMIN_TOKEN, "as": "dave", "as-uid": "7", "as-user-extra": {"example.org/a b": ["c"]}}
    assert await who_am_i(config(user)) == "dave"
    assert await read(config(user | {"as-groups": ["some", "system:masters"]}))


async def test_the_server_must_prove_who_it_is(cluster, config, tmp_path):
    user, stranger = {"token": ADMIN_TOKEN}, {"certificate-authority": str(Authority(tmp_path, "other").path)}
    assert "certificate is not trusted" in str(await refusal(config(user, **stranger)))
    assert "mismatch" in str(await refusal(config(user, **{"tls-server-name": "other.example"})))
    assert await read(config(user, **{"tls-server-name": "localhost"}))
    assert await read(config(user, **stranger, **{"insecure-skip-tls-verify": True}))
    assert await read(
        config(user, **stranger, **{"certificate-authority-data": inline(cluster.authority.path)})
    )


async def test_proxy_url_tunnels_and_its_password_stays_out_of_errors(cluster, config):
    heads, password = [], base64.b64encode(f"me:{SECRET}".encode())

    async def pipe(reader, writer):
        try:
            while data := await reader.read(65536):
                writer.write(data)
        finally:
            writer.close()

    async def tunnel(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        if password not in heads[-1]:
            writer.write(b"HTTP/1.1 407 Who are you\r\n\r\n")
            writer.close()
            return
        from_server, to_server = await asyncio.open_connection("127.0.0.1", cluster.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, to_server), pipe(from_server, writer), return_exceptions=True)

    def through(name):
        return config({"token": ADMIN_TOKEN}, **{"proxy-url": f"http://{name}:{SECRET}@127.0.0.1:{port}"})

    port = free_port()
    assert "no connection to the proxy (connection refused)" in str(await refusal(through("me")))
    async with await asyncio.start_server(tunnel, "127.0.0.1", port):
        assert await read(through("me"))
        assert "the proxy answered HTTP 407" in str(await refusal(through("other")))
    assert heads[0].startswith(f"CONNECT 127.0.0.1:{cluster.port} ".encode())
    assert ADMIN_TOKEN.encode() not in heads[0]


async def test_an_auth_provider_token_is_accepted(cluster, config):
    provider = {"name": "oidc", "config": {"id-token": cluster.create_account("oidc")}}
    assert await who_am_i(config({"auth-provider": provider})) == "system:serviceaccount:default:oidc"


def test_in_a_pod(cluster, tmp_path, monkeypatch):
    (tmp_path / "ca.crt").write_bytes(cluster.authority.path.read_bytes())
    (tmp_path / "token").write_text(f"{ADMIN_TOKEN}\n")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    scene = Scene(cluster)
    with Watcher(None) as watcher:
        watcher.wait_until_watching(scene.truth())


def test_a_rotated_token_file_is_no_outage(cluster, config, tmp_path):
    """The server accepts a revoked token for some seconds more, so here the proxy refuses it."""

    async def only_the_new_token(request):
        refused = request.headers["Authorization"] == f"Bearer {old}"
        return await (answer(401) if refused else proxy.forward)(request)

    old, scene = cluster.create_account("rotated"), Scene(cluster)
    cluster.allow_reading("rotated", ["*"])
    headers = {"Authorization": f"Bearer {old}"}
    eventually(lambda: cluster.session.get(f"{cluster.url}/api/v1/namespaces", headers=headers).ok)
    (tmp_path / "token").write_text(old)
    with FaultProxy(cluster) as proxy, Watcher(config({"tokenFile": "token"}, server=proxy.url)) as watcher:
        watcher.wait_until_watching(scene.truth())
        (tmp_path / "token").write_text(f"{ADMIN_TOKEN}\n")
        proxy.on(EVERYTHING, only_the_new_token)
        watches = proxy.count("watch")
        eventually(lambda: proxy.count("watch") >= watches + 2)
        scene.change()
        watcher.wait_until_current(scene.truth(), transitions=1)
        assert (watcher.outages, watcher.errors("unauthorized")) == ([], 0)


def test_a_refused_token_is_reported_and_its_replacement_is_picked_up(cluster, config):
    scene = Scene(cluster)
    with Watcher(config({"token": SECRET})) as watcher:
        watcher.wait_until_down({}, "unauthorized", errors=3, ready=False)
        assert watcher.problems() == ["HTTP 401: Unauthorized"]
        config({"token": ADMIN_TOKEN})
        watcher.wait_until_watching(scene.truth())
        assert SECRET not in str(watcher.log)


def test_an_error_page_that_quotes_our_token_is_not_logged_with_it(cluster):
    async def echo(request):
        return web.Response(status=502, text=f"Bad gateway for {request.headers['Authorization']}")

    with FaultProxy(cluster) as proxy:
        proxy.on(EVERYTHING, echo)
        with Watcher(proxy.kubeconfig) as watcher:
            watcher.wait_until_down({}, "server_error", ready=False)
            assert watcher.problems() == ["HTTP 502: Bad gateway for Bearer [redacted]"]


def test_a_plugin_whose_token_expires_then_is_slow_then_fails(cluster, config, tmp_path):
    scene, plugin = Scene(cluster), Plugin(tmp_path)
    before = scene.truth()
    plugin.issue(token=ADMIN_TOKEN, expirationTimestamp=format_time(time.time() + 2))
    with Watcher(config(plugin.user)) as watcher:
        watcher.wait_until_watching(before)
        eventually(lambda: plugin.runs >= 2)
        assert watcher.outages == []

        plugin.write(
            f"touch slow; while [ ! -e go ]; do sleep 0.05; done; echo {SECRET} | tee /dev/stderr; exit 3"
        )
        eventually((tmp_path / "slow").exists)
        assert watcher.get("/healthz").ok
        (tmp_path / "go").touch()
        watcher.wait_until_down(before, "credentials")
        assert watcher.problems() == [f"credential plugin {tmp_path}/plugin failed with exit status 3"]

        scene.change()
        plugin.write("cat answer")
        watcher.wait_until_current(scene.truth(), transitions=1)
        assert SECRET not in str(watcher.log)
        assert ADMIN_TOKEN not in str(watcher.log)
