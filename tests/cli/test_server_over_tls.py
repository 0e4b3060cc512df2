"""--server, against the exporter's own TLS on loopback."""

import asyncio

import pytest
from aiohttp import web

from kueue_exporter.web.app import make_app
from kueue_exporter.web.server import serving
from tests.cli.test_server import OBJECTS, run
from tests.support.certificates import Authority
from tests.support.kubeconfigs import write_kubeconfig
from tests.support.web_config import PASSWORD, Site, hashed
from tests.web.security.test_hiding import exporter_of


class Secure(Site):
    async def explain(self, *flags, user="", scheme="https", **config):
        """The command's result, and the credentials that reached the routes."""
        app, seen = make_app(exporter_of(OBJECTS[:4])), []

        @web.middleware
        async def note(request, handler):
            seen.append(request.headers.get("Authorization"))
            return await handler(request)

        app.middlewares.insert(0, note)
        kubeconfig = write_kubeconfig(
            self.folder / "config", {"server": "https://127.0.0.1:1"}, {"token": "t0k"}
        )
        async with serving(app, "127.0.0.1:0", self.write(**{"tls_server_config": self.tls} | config)) as url:
            server = url.replace("https://", f"{scheme}://{user}")
            arguments = (
                "explain",
                "big",
                "-n",
                "ml",
                f"--server={server}",
                f"--kubeconfig={kubeconfig}",
                *flags,
            )
            return await asyncio.to_thread(run, *arguments), seen


@pytest.fixture
def site(tmp_path):
    return Secure(tmp_path)


@pytest.mark.parametrize(("flags", "sent"), [([], None), (["--send-token"], "Bearer t0k")])
async def test_a_trusted_server_answers_and_gets_a_token_only_when_told(site, flags, sent):
    result, seen = await site.explain(f"--server-ca={site.authority.path}", *flags)
    assert ("request_exceeds_capacity" in result.stdout, seen) == (True, [sent])


@pytest.mark.parametrize("another_authority", [False, True])
async def test_an_untrusted_server_gets_nothing(site, another_authority):
    flags = [f"--server-ca={Authority(site.folder, 'other').path}"] * another_authority
    result, seen = await site.explain("--send-token", *flags)
    assert (result.exit_code, seen, result.stderr.count("\n")) == (1, [], 1)
    assert "its certificate is not trusted" in result.stderr and "--server-ca" in result.stderr


async def test_a_password_in_the_address_signs_in_and_is_never_shown(site):
    flag, users = f"--server-ca={site.authority.path}", {"me": hashed()}
    right, _ = await site.explain(flag, user=f"me:{PASSWORD}@", basic_auth_users=users)
    wrong, _ = await site.explain(flag, user="me:mistyped@", basic_auth_users=users)
    assert (right.exit_code, "mistyped" in wrong.stderr) == (0, False)
    assert "HTTP 401: it refused the password" in wrong.stderr


async def test_a_server_that_wants_a_client_certificate_or_tls_says_so(site):
    flag = f"--server-ca={site.authority.path}"
    mutual, _ = await site.explain(flag, tls_server_config=site.mutual_tls)
    plain, _ = await site.explain(scheme="http")
    assert ("client certificate" in mutual.stderr, "https://" in plain.stderr) == (True, True)
