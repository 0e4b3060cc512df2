"""Where `serve` agrees to listen."""

import pytest

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.web.security.access import Access
from kueue_exporter.web.server import serving
from tests.support.daemon import run
from tests.support.kubeconfigs import write_kubeconfig
from tests.support.web_config import Site, hashed, small_app

UNSET, NONE, TOKENS = Access(None), Access("none"), Access("kubernetes")
OPEN, CLEAR = "could read every job", "unencrypted"


async def refusal(folder, address, access, config):
    site = Site(folder)
    sections = {
        "tls": {"tls_server_config": site.tls},
        "passwords": {"basic_auth_users": {"prometheus": hashed()}},
        "certificates": {"tls_server_config": site.mutual_tls},
        "optional certificates": {
            "tls_server_config": site.mutual_tls | {"client_auth_type": "VerifyClientCertIfGiven"}
        },
    }
    try:
        async with serving(small_app(), address, config and site.write(**sections[config]), access):
            return None
    except ExporterError as error:
        return str(error)


@pytest.mark.parametrize(
    ("address", "access", "config"),
    [
        ("127.0.0.1:0", UNSET, None),
        ("localhost:0", TOKENS, None),
        (":0", NONE, None),
        (":0", UNSET, "passwords"),
        (":0", UNSET, "certificates"),
        (":0", TOKENS, "tls"),
        (":0", Access("kubernetes", behind_tls_proxy=True), None),
    ],
)
async def test_it_starts_where_it_is_protected_or_was_told_to(tmp_path, address, access, config):
    assert await refusal(tmp_path, address, access, config) is None


@pytest.mark.parametrize(
    ("address", "access", "config", "cause"),
    [
        (":0", UNSET, None, OPEN),
        ("0.0.0.0:0", UNSET, None, OPEN),
        ("0:0", UNSET, None, OPEN),
        (":0", UNSET, "tls", OPEN),
        (":0", UNSET, "optional certificates", OPEN),
        (":0", Access(None, behind_tls_proxy=True), None, OPEN),
        (":0", TOKENS, None, CLEAR),
    ],
)
async def test_it_stops_anywhere_else(tmp_path, address, access, config, cause):
    assert cause in await refusal(tmp_path, address, access, config)


@pytest.mark.parametrize(
    ("cluster", "flag", "words"),
    [
        ({}, "--web.listen-address=:0", "--web.auth none"),
        # Through a proxy, even a request for loopback may leave the machine.
        ({"proxy-url": "http://127.0.0.1:1"}, "--web.auth=kubernetes", "use the API server's https://"),
    ],
)
def test_the_command_says_what_to_set(tmp_path, cluster, flag, words):
    kubeconfig = write_kubeconfig(tmp_path / "config", {"server": "http://127.0.0.1:1"} | cluster, {})
    result = run("serve", flag, f"--kubeconfig={kubeconfig}")
    assert (result.returncode, words in result.stderr) == (1, True), result.stderr
