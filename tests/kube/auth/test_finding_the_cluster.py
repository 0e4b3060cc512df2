"""Kubeconfigs, pods and proxies, read by kubectl's rules. Nothing here opens a connection."""

import base64
import json
import os

import pytest

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.kube.auth import kubeconfig
from kueue_exporter.kube.auth.credentials import Credentials, proxy_of
from kueue_exporter.kube.auth.kubeconfig import load_profile
from tests.support.kubeconfigs import write_kubeconfig
from tests.support.programs import SECRET

SERVER = {"server": "https://cluster.example:6443"}
ENCODED = base64.b64encode(SECRET.encode()).decode()


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith("KUBE") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)


def test_in_a_list_the_first_file_wins_and_paths_stay_with_their_file(tmp_path, monkeypatch):
    (tmp_path / "second").mkdir()
    first, second = tmp_path / "first", tmp_path / "second" / "config"
    first.write_text(
        "current-context: mine\n"
        "contexts: [{name: mine, context: {cluster: test, user: test, namespace: ml}}]\n"
        "clusters: [{name: test, cluster: {server: 'first.example'}}]\n"
    )
    write_kubeconfig(second, SERVER, {"tokenFile": "token"})
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join([str(tmp_path / "absent"), "~/first", "", str(second)]))
    profile = load_profile()
    assert (profile.context, profile.server, profile.namespace) == ("mine", "https://first.example", "ml")
    assert profile.user.path("tokenFile") == second.with_name("token")
    assert load_profile(context="test").namespace == "default"
    assert load_profile(second).server == SERVER["server"]


def test_a_kubeconfig_comes_before_the_pod_unless_it_names_no_context(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "fd00::1")
    (tmp_path / "namespace").write_text("monitoring\n")
    (tmp_path / ".kube").mkdir()
    config = write_kubeconfig(tmp_path / ".kube" / "config", SERVER, {})
    assert load_profile().server == SERVER["server"]
    config.write_text("")
    assert (load_profile().server, load_profile().namespace) == ("https://[fd00::1]:443", "monitoring")
    with pytest.raises(ExporterError, match="no context named 'other'"):
        load_profile(context="other")


def test_json_with_tabs_and_a_password_in_the_address(tmp_path):
    config = write_kubeconfig(
        tmp_path / "config", {"server": f"https://me:{SECRET}@cluster.example/k8s/"}, {}
    )
    config.write_text(json.dumps(json.loads(config.read_text()), indent="\t"))
    assert load_profile(config).server == "https://cluster.example/k8s"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"users:\n- user:\n    token: {SECRET}: [", "line 3: not valid YAML"),
        (SECRET, "is not a kubeconfig"),
        ("\x00\x01", "not valid YAML"),
        ("[" * 100_000, "not valid YAML"),
        ("contexts: 5", "has no current context"),
        ("current-context: a\ncontexts: [7, {name: a, context: {cluster: b}}]", "no cluster named 'b'"),
    ],
    ids=["syntax", "scalar", "binary", "deep", "no context", "no cluster"],
)
def test_a_damaged_file_is_named_and_never_quoted(tmp_path, text, expected):
    (tmp_path / "config").write_text(text)
    with pytest.raises(ExporterError, match=expected) as refused:
        Credentials(tmp_path / "config")
    assert SECRET not in str(refused.value)


@pytest.mark.parametrize(
    ("cluster", "user", "expected"),
    [
        ({"server": ""}, {}, "no valid server address"),
        ({"server": "ftp://cluster.example"}, {}, "no valid server address"),
        ({"certificate-authority-data": ENCODED}, {}, "authority is not a PEM certificate"),
        ({"certificate-authority": "empty"}, {}, "authority is not a PEM certificate"),
        ({"certificate-authority": "absent"}, {}, "cannot read certificate-authority"),
        ({"proxy-url": f"socks5://me:{SECRET}@proxy.example"}, {}, "must be an http:// or https:// address"),
        ({"proxy-url": f"http://me:{SECRET}@proxy.example:port"}, {}, "must be an http:// or https://"),
        ({}, {"client-certificate-data": ENCODED, "client-key-data": ENCODED}, "not a valid pair"),
        ({}, {"client-certificate": "empty"}, "not a valid pair"),
        ({}, {"client-certificate-data": "a"}, "not base64"),
        ({}, {"tokenFile": "absent"}, "cannot read token file"),
        ({}, {"tokenFile": "empty"}, "is empty"),
        ({}, {"token": f"{SECRET}\nmore"}, "control character"),
        ({}, {"as": "me", "as-groups": "admins"}, "must be a list"),
        ({}, {"as": "me", "as-user-extra": ["a"]}, "a map of lists"),
    ],
)
def test_an_unusable_entry_stops_the_start(tmp_path, cluster, user, expected):
    (tmp_path / "empty").touch()
    with pytest.raises(ExporterError, match=expected) as refused:
        Credentials(write_kubeconfig(tmp_path / "config", SERVER | cluster, user))
    assert SECRET not in str(refused.value)
    assert ENCODED not in str(refused.value)


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        ("api.cluster.example", "", True),
        ("api.cluster.example", "other.example, cluster.example", False),
        ("api.cluster.example", ".cluster.example", False),
        ("api.cluster.example", "uster.example", True),
        ("api.cluster.example", "api.cluster.example:6443", False),
        ("api.cluster.example", "api.cluster.example:443", True),
        ("api.cluster.example", "*", False),
        ("api.cluster.example", "other.example,*", False),
        ("api.cluster.example", "*.cluster.example", False),
        ("192.0.2.7", "a.example, 192.0.2.0/24", False),
        ("192.0.2.7", "198.51.100.0/24", True),
        ("[2001:db8::1]", "2001:db8::/32", False),
        ("127.0.0.1", "", False),
        ("localhost", "", False),
    ],
)
def test_no_proxy(tmp_path, monkeypatch, host, no_proxy, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    cluster = {"server": f"https://{host}:6443"}
    chosen = proxy_of(load_profile(write_kubeconfig(tmp_path / "config", cluster, {})))
    assert chosen == ("http://proxy.example:3128" if proxied else None)
    cluster["proxy-url"] = "https://own.example"
    assert proxy_of(load_profile(write_kubeconfig(tmp_path / "config", cluster, {}))) == "https://own.example"


@pytest.mark.parametrize("user", [{"token": SECRET}, {"username": "me", "password": SECRET}])
@pytest.mark.parametrize(
    ("cluster", "is_sent"),
    [
        ({"server": "https://cluster.example"}, True),
        ({"server": "http://cluster.example"}, False),
        ({"server": "http://localhost.example"}, False),
        ({"server": "http://127.0.0.1:8001"}, True),
        ({"server": "http://[::1]:8001"}, True),
        ({"server": "http://localhost:8001"}, True),
        ({"server": "http://localhost:8001", "proxy-url": "http://proxy.example"}, False),
    ],
)
async def test_no_credential_leaves_the_machine_in_the_clear(tmp_path, cluster, user, is_sent):
    credential = await Credentials(write_kubeconfig(tmp_path / "config", cluster, user)).get()
    assert ("Authorization" in dict(credential.server.headers)) == is_sent
