"""Reaching Prometheus, and what is said when that fails."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
import yaml
from click.testing import CliRunner

from kueue_exporter.base import http_client
from kueue_exporter.cli.main import main
from tests.support.certificates import Authority
from tests.support.programs import Process, free_port, program
from tests.support.web_config import PASSWORD, hashed

EMPTY = b'{"status": "success", "data": {"resultType": "matrix", "result": []}}'
# What an empty Prometheus leads to, once it has let us in.
SIGNED_IN = "has no series"


def one_line(url, *arguments, **environment):
    result = CliRunner().invoke(main, ["report", "--prometheus", url, *map(str, arguments)], env=environment)
    assert (result.exit_code, result.stdout) == (1, ""), result.output
    line, *more = result.stderr.splitlines()
    assert not more, result.stderr
    assert PASSWORD not in line
    return line


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A real Prometheus under a path, which wants a client certificate and a password."""
    folder, port = tmp_path_factory.mktemp("guarded"), free_port()
    authority = Authority(folder)
    authority.issue("server")
    identity = tuple(map(str, authority.issue("client")))
    tls = {"cert_file": "server.crt", "key_file": "server.key", "client_ca_file": "ca.crt"}
    tls["client_auth_type"] = "RequireAndVerifyClientCert"
    (folder / "web.yaml").write_text(
        yaml.safe_dump({"tls_server_config": tls, "basic_auth_users": {"ann": hashed()}})
    )
    (folder / "empty.yaml").touch()
    # As Notepad saves it.
    (folder / "password").write_bytes(f"{PASSWORD}\r\n".encode("utf-8-sig"))
    flags = [f"--config.file={folder}/empty.yaml", f"--web.config.file={folder}/web.yaml"]
    flags += [
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address=127.0.0.1:{port}",
        "--web.route-prefix=/prom",
    ]
    with Process([program("prometheus"), *flags], folder / "log") as server:
        server.url, server.folder = f"https://127.0.0.1:{port}/prom/", folder
        ready = {"auth": ("ann", PASSWORD), "cert": identity, "verify": authority.path, "timeout": 10}
        server.wait_until(lambda: requests.get(f"{server.url}-/ready", **ready).ok)
        yield server


def flags(server, *names):
    values = {
        "ca-file": "ca.crt",
        "cert-file": "client.crt",
        "key-file": "client.key",
        "password-file": "password",
    }
    return [
        f"--prometheus.{name}={server.folder / values[name] if name in values else 'ann'}" for name in names
    ]


TLS = ("ca-file", "cert-file", "key-file")


def test_a_password_and_certificates_get_in(guarded):
    assert SIGNED_IN in one_line(guarded.url, *flags(guarded, *TLS, "username", "password-file"))
    with_password = guarded.url.replace("://", f"://ann:{PASSWORD}@")
    assert SIGNED_IN in one_line(with_password, *flags(guarded, *TLS))
    assert SIGNED_IN in one_line(
        with_password, *flags(guarded, *TLS[1:]), "--prometheus.insecure-skip-verify"
    )


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (TLS, "refused the request (HTTP 401)"),
        ((*TLS, "username"), "refused the request (HTTP 401)"),
        (TLS[1:], "its certificate is not trusted"),
        (TLS[:1], "cannot reach Prometheus at https://127.0.0.1"),
        (TLS[:2], "client.crt with its key"),
        (("key-file",), "needs --prometheus.cert-file"),
        (("password-file",), "needs --prometheus.username"),
    ],
)
def test_what_is_missing_is_named(guarded, given, words):
    assert words in one_line(guarded.url, *flags(guarded, *given))


def test_a_wrong_path_is_named(guarded):
    signed_in = flags(guarded, *TLS, "username", "password-file")
    assert "give the URL that comes before /api/v1/query" in one_line(guarded.url + "graph", *signed_in)


def test_a_prometheus_that_is_down_gets_one_line():
    address = f"127.0.0.1:{free_port()}"
    line = one_line(f"http://ann:{PASSWORD}@{address}?key={PASSWORD}")
    assert line == f"Error: cannot reach Prometheus at http://{address}: connection refused"


@pytest.mark.parametrize(
    "url", ["localhost:9090", "ftp://localhost", "http://", f"http://a:{PASSWORD}@[", " "]
)
def test_what_is_no_url_is_refused(url):
    assert "must be a URL such as" in one_line(url)


@contextmanager
def gateway(status=200, body=EMPTY, answers=True, busy=0, retry_after=""):
    """Stands for what a real Prometheus lacks: tokens, tenants, and failures on demand."""
    requests_seen, done = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests_seen.append(self.headers)
            refused = len(requests_seen) <= busy
            if not answers:
                done.wait()
                return
            self.send_response(429 if refused else status)
            self.send_header("Retry-After", retry_after)
            self.send_header("Location", "/login")
            self.end_headers()
            self.wfile.write(b"slow down" if refused else body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 32

        def handle_error(self, *_):
            """The client drops its other queries at the first failure. A traceback would pass for its own."""

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests_seen
        finally:
            done.set()
            server.shutdown()


def test_a_token_and_headers_are_sent(tmp_path):
    (tmp_path / "token").write_text(f"{PASSWORD}\n")
    with gateway() as (url, seen):
        given = [
            "--prometheus.token-file",
            tmp_path / "token",
            "--prometheus.header",
            "X-Scope-OrgID: gpu team",
        ]
        assert SIGNED_IN in one_line(url, *given)
        assert {(each["Authorization"], each["X-Scope-OrgID"]) for each in seen} == {
            (f"Bearer {PASSWORD}", "gpu team")
        }
        seen.clear()
        assert SIGNED_IN in one_line(
            url, KUEUE_EXPORTER_PROMETHEUS_HEADER=f"Authorization: Bearer {PASSWORD}"
        )
        assert {each["Authorization"] for each in seen} == {f"Bearer {PASSWORD}"}


@pytest.mark.parametrize(
    ("url", "flag", "sent"),
    [
        ("http://prometheus.invalid", "token-file={file}", False),
        ("http://prometheus.invalid", "username=ann", False),
        ("http://prometheus.invalid", f"header=authorization: Bearer {PASSWORD}", False),
        ("http://prometheus.invalid", f"header=X-API-Key: {PASSWORD}", False),
        (f"http://ann:{PASSWORD}@prometheus.invalid", "timeout=1m", False),
        (f"http://prometheus.invalid?token={PASSWORD}", "timeout=1m", False),
        ("http://prometheus.invalid", "header=X-Scope-OrgID: ml", True),
    ],
)
def test_no_credential_leaves_the_machine_unencrypted(tmp_path, url, flag, sent):
    (tmp_path / "token").write_text(PASSWORD)
    # The proxy gets whatever would have left.
    with gateway() as (proxy, seen):
        given = f"--prometheus.{flag.format(file=tmp_path / 'token')}"
        line = one_line(url, given, http_proxy=proxy, no_proxy="")
    assert (SIGNED_IN if sent else "will not send a credential") in line
    assert bool(seen) == sent


def test_a_token_that_the_server_quotes_is_not_shown(tmp_path):
    (tmp_path / "token").write_text(PASSWORD)
    with gateway(400, f'{{"status": "error", "error": "bad token {PASSWORD}"}}'.encode()) as (url, _):
        assert "bad token [redacted]" in one_line(url, "--prometheus.token-file", tmp_path / "token")


def test_an_answer_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(http_client, "_LARGEST_ANSWER", 2**20)
    for size, words in (2**20, SIGNED_IN), (2**20 + 1, "is over 1 MiB"):
        with gateway(body=EMPTY.ljust(size)) as (url, _):
            assert words in one_line(url)


def test_a_token_for_loopback_goes_to_no_proxy(tmp_path):
    (tmp_path / "token").write_text(PASSWORD)
    with gateway() as (url, seen), gateway() as (proxy, proxied):
        one_line(url, "--prometheus.token-file", tmp_path / "token", http_proxy=proxy, no_proxy="")
    assert (bool(seen), proxied) == (True, [])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "No such file"),
        (b"", "must hold the secret alone"),
        (f"{PASSWORD}\nmore".encode(), "must hold the secret alone"),
        (PASSWORD.encode("utf-16"), "is not UTF-8"),
    ],
)
def test_a_token_file_that_cannot_be_used_is_named(tmp_path, content, words):
    if content is not None:
        (tmp_path / "token").write_bytes(content)
    with gateway() as (url, _):
        assert words in one_line(url, "--prometheus.token-file", tmp_path / "token")


@pytest.mark.parametrize("header", [f"Bearer {PASSWORD}", f"A: {PASSWORD}\r\nB: c"])
def test_a_header_that_is_none_is_refused(header):
    with gateway() as (url, _):
        assert "'Name: value'" in one_line(url, "--prometheus.header", header)


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (403, b"Forbidden", "refused the request (HTTP 403)"),
        (503, b"Service\nUnavailable", "is not available (HTTP 503)"),
        (302, b"", "did not answer as a query API does (HTTP 302)"),
        (200, b"<html>Sign in</html>", "did not answer as a query API does (HTTP 200)"),
        (
            422,
            b'{"status": "error", "error": "too many\\nsamples"}',
            "failed the query (HTTP 422): too many samples",
        ),
    ],
)
def test_a_failure_gets_one_line(status, body, words):
    with gateway(status, body) as (url, _):
        assert words in one_line(url)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (b'"isPartial": true', "gave a partial answer"),
        (b'"warnings": ["no store matched"]', "would be wrong: no store matched"),
        (b'"isPartial": false, "warnings": []', SIGNED_IN),
        (b'"warnings": ["PromQL info: metric might not be a counter"]', SIGNED_IN),
    ],
)
def test_a_partial_answer_is_not_taken_for_the_whole(more, words):
    with gateway(body=b"{" + more + b", " + EMPTY[1:]) as (url, _):
        assert words in one_line(url)


@pytest.mark.parametrize(
    ("retry_after", "words"), [("", SIGNED_IN), ("1", SIGNED_IN), ("3600", "is not available (HTTP 429)")]
)
def test_too_many_requests_are_retried_unless_the_wait_is_past_the_timeout(retry_after, words):
    with gateway(busy=6, retry_after=retry_after) as (url, _):
        assert words in one_line(url)


def test_a_server_that_never_answers_is_given_up():
    with gateway(answers=False) as (url, _):
        assert "gave no answer in 1s" in one_line(url, "--prometheus.timeout=1s")
