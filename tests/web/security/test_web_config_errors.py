"""A web config file that cannot be honoured stops the start, with one line that holds no secret."""

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from kueue_exporter.base.errors import ExporterError
from tests.support.programs import SECRET
from tests.support.web_config import Site, served, status

TLS = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n  "
VERIFY = TLS + "client_auth_type: RequireAndVerifyClientCert\n  "
HEADERS = "http_server_config:\n  headers:\n    "


def identity(certificate, key):
    return f"tls_server_config: {{cert_file: {certificate}, key_file: {key}}}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    key = rsa.generate_private_key(65537, 2048)
    for name, encryption in [
        ("rsa.key", serialization.NoEncryption()),
        ("locked.key", serialization.BestAvailableEncryption(b"phrase")),
    ]:
        pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
        (site.folder / name).write_bytes(pem)
    return site


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("tls_config: {}", "unknown field `tls_config`"),
        ("basic_auth_user:", "unknown field `basic_auth_user`"),
        (TLS + "certfile: x", "unknown field `certfile` - at `tls_server_config`"),
        ("http_server_config: {http3: true}", "unknown field `http3`"),
        ("- a list", "Expected `object`, got `array`"),
        (f"basic_auth_users:\n  alice: '{SECRET}", "not valid YAML, at line 2"),
        (f"basic_auth_users:\n  alice: *{SECRET}", "not valid YAML, at line 2"),
        (f"basic_auth_users:\n  alice: !!bool {SECRET}", "not valid YAML"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a: \x00", "not valid YAML"),
        pytest.param("- " * 2000, "not valid YAML", id="deep"),
        pytest.param("#" * 2**21, "larger than 1 MiB", id="large"),
        ("basic_auth_users: {}\nbasic_auth_users: {}", "'basic_auth_users' is given twice"),
        (f"basic_auth_users: {{alice: {SECRET}}}", "password of 'alice' in basic_auth_users is not a bcrypt"),
        (f"basic_auth_users: {{alice: $2y$10${'z' * 53}}}", "not a bcrypt hash"),
        ("basic_auth_users: {alice: }", "got `null`"),
        (f"basic_auth_users: {{'alice:{SECRET}': x}}", "holds a colon"),
        ("tls_server_config: {cert_file: server.crt}", "key_file or key is missing"),
        ("tls_server_config: {min_version: TLS13}", "cert_file or cert is missing"),
        ("tls_server_config: {cert_file: '', key_file: ''}", "cert_file or cert is missing"),
        (TLS + f"key: {SECRET}", "one of key and key_file"),
        (identity("nowhere.crt", "server.key"), "nowhere.crt: No such file"),
        (identity(".", "server.key"), "is not a regular file"),
        (identity("server.key", "server.key"), "no PEM certificate"),
        (identity("server.crt", "server.crt"), "no PEM private key"),
        (identity("server.crt", "ca.key"), "does not belong to the certificate"),
        (identity("server.crt", "rsa.key"), "does not belong to the certificate"),
        (identity("server.crt", "locked.key"), "the key is encrypted"),
        (identity("server.crt", f"'-----BEGIN PRIVATE KEY----- {SECRET}'"), "takes a path"),
        (TLS + "client_auth_type: Always", "'Always'"),
        (TLS + "client_auth_type: RequireAnyClientCert", "not supported"),
        (TLS + "client_auth_type: RequestClientCert", "not supported"),
        (TLS + "client_ca_file: ca.crt", "need client_auth_type"),
        (TLS + "client_allowed_sans: [a]", "need client_auth_type"),
        (VERIFY, "needs client_ca_file"),
        (VERIFY + "client_ca_file: ca.key", "no usable PEM certificate"),
        (VERIFY + "client_ca_file: ca.crt\n  client_allowed_sans: []", "nobody"),
        (TLS + "min_version: TLS10", "TLS10 is not supported"),
        (TLS + "min_version: TLS14", "'TLS14'"),
        (TLS + "min_version: TLS13\n  max_version: TLS12", "no version of TLS"),
        (TLS + "cipher_suites: [TLS_RSA_WITH_RC4_128_SHA]", "unknown or insecure"),
        (TLS + "curve_preferences: [CurveP256, X25519]", "exactly one of"),
        (TLS + "curve_preferences: [Curve1]", "exactly one of"),
        ("http_server_config: {http2: true}", "http2 is not supported"),
        (HEADERS + "Server: x", "'Server' cannot be set"),
        (HEADERS + "X-Frame-Options: allow", "deny or sameorigin"),
        (HEADERS + 'X-XSS-Protection: "1\\r\\nSet-Cookie: a"', "one line"),
        ("rate_limit: {interval: 1s}", "burst must be at least 1"),
        ("rate_limit: {interval: 5, burst: 1}", "needs a unit"),
        ("rate_limit: {interval: soon, burst: 1}", "not a duration"),
    ],
)
async def test_a_bad_file_is_refused(site, content, cause):
    site.path.write_text(content)
    with pytest.raises(ExporterError) as raised:
        async with served(site.path):
            pass
    message = str(raised.value)
    assert message.startswith(f"web config file {site.path}: ")
    assert cause in message
    assert "\n" not in message
    assert SECRET not in message


async def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(ExporterError, match=r"absent\.yaml: cannot read it: No such file"):
        async with served(tmp_path / "absent.yaml"):
            pass


@pytest.mark.parametrize(
    "content",
    [
        "",
        "# nothing yet",
        "tls_server_config:\nbasic_auth_users:\nhttp_server_config:\nrate_limit:",
        "tls_server_config: {}\nhttp_server_config: {http2: false}\nrate_limit: {interval: 0, burst: 0}",
    ],
)
async def test_a_file_that_asks_for_nothing_serves_plainly(site, content):
    site.path.write_text(content)
    async with served(site.path) as url:
        assert url.startswith("http://")
        assert await status(url) == 200
