"""How the installed command starts and ends when its surroundings are at fault."""

import base64
import json
import signal
import socket

import pytest

from tests.support.certificates import Authority
from tests.support.daemon import Daemon, run
from tests.support.faults import WORKLOADS
from tests.support.kubeconfigs import Plugin, write_kubeconfig
from tests.support.programs import SECRET, eventually, free_port


@pytest.fixture
def hung_server():
    """It takes connections and never reads them."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        yield listener


def config_for(folder, port, user):
    return write_kubeconfig(folder / "config", {"server": f"https://127.0.0.1:{port}"}, user)


def assert_ends_cleanly(daemon):
    daemon.process.send_signal(signal.SIGTERM)
    # Well short of any timeout of the exporter's that could end the wait instead.
    assert daemon.process.wait(15) == 0
    assert [json.loads(line)["event"] for line in daemon.log.splitlines()] == ["serving", "stopped"]


def test_sigterm_while_the_server_hangs_leaves_no_key_behind(tmp_path, hung_server):
    pair = [base64.b64encode(path.read_bytes()).decode() for path in Authority(tmp_path).issue("client")]
    user = dict(zip(("client-certificate-data", "client-key-data"), pair, strict=True))
    config, temporary = config_for(tmp_path, hung_server.getsockname()[1], user), tmp_path / "tmp"
    temporary.mkdir()
    with (
        Daemon(tmp_path, f"--kubeconfig={config}", wait=False, TMPDIR=str(temporary)) as daemon,
        hung_server.accept()[0],
    ):
        assert daemon.get("/healthz").ok
        assert daemon.scrape().value("source_up", resource=WORKLOADS) == 0
        assert_ends_cleanly(daemon)
    assert list(temporary.iterdir()) == []


def test_sigterm_ends_a_running_plugin_and_its_children(tmp_path):
    plugin = Plugin(tmp_path, Plugin.HANG)
    with Daemon(
        tmp_path, f"--kubeconfig={config_for(tmp_path, free_port(), plugin.user)}", wait=False
    ) as daemon:
        daemon.wait_until(lambda: len(plugin.hanging()) == 2)
        assert daemon.get("/healthz").ok
        assert_ends_cleanly(daemon)
    eventually(lambda: not plugin.hanging())
    assert plugin.runs == 1


def test_a_server_that_cannot_be_reached_is_logged_once_and_retried(tmp_path):
    port = free_port()
    config = config_for(tmp_path, port, {"token": SECRET})
    with Daemon(tmp_path, f"--kubeconfig={config}", "--log.level=debug", wait=False) as daemon:
        daemon.wait_until(lambda: daemon.scrape().total("source_errors_total", resource=WORKLOADS) >= 3)
        assert set(daemon.scrape().by("source_up", "resource").values()) == {0}
        assert daemon.get("/readyz").status_code == 503
        [line] = [
            line for line in map(json.loads, daemon.log.splitlines()) if line.get("resource") == WORKLOADS
        ]
        assert line["problem"] == f"cannot reach https://127.0.0.1:{port}: connection refused"
        assert SECRET not in daemon.log + daemon.get("/").text


def test_what_stops_the_start_is_one_line_and_status_1(tmp_path, hung_server):
    config, taken = config_for(tmp_path, free_port(), {"token": SECRET}), hung_server.getsockname()[1]
    for arguments, expected in {
        (): "no kubeconfig at ~/.kube/config, and this is not a pod",
        (f"--kubeconfig={tmp_path}/absent",): "absent: No such file or directory",
        (f"--kubeconfig={config}", "--context=other"): "has no context named 'other'",
        (f"--kubeconfig={config}",): f"cannot listen on 127.0.0.1:{taken}",
    }.items():
        result = run("serve", f"--web.listen-address=127.0.0.1:{taken}", *arguments)
        [line] = result.stderr.splitlines()
        assert (result.returncode, result.stdout) == (1, "")
        assert expected in line
        assert SECRET not in line
