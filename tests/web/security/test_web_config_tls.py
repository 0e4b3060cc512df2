import asyncio
import ssl

import aiohttp
import pytest
from yarl import URL

from tests.support.certificates import Authority
from tests.support.web_config import LARGE_BODY, Site, basic, fetch, hashed, served, status


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


async def handshake(url, context):
    _, writer = await asyncio.open_connection(URL(url).host, URL(url).port, ssl=context)
    session = writer.get_extra_info("ssl_object")
    found = {"protocol": session.version(), "cipher": session.cipher()[0], **session.getpeercert()}
    writer.transport.abort()
    return found


async def test_tls_replaces_plain_http(site):
    async with served(site.write(tls_server_config=site.tls)) as url:
        assert url.startswith("https://127.0.0.1:")
        assert await (await fetch(f"{url}/large", tls=site.client())).text("latin-1") == LARGE_BODY.decode(
            "latin-1"
        )
        with pytest.raises(aiohttp.ClientError):
            await fetch(url.replace("https", "http"))


async def test_certificates_can_stand_in_the_file_itself(site):
    files = {"cert": "server.crt", "key": "server.key", "client_ca": "ca.crt"}
    inline = {key: (site.folder / name).read_text() for key, name in files.items()}
    inline["client_auth_type"] = "RequireAndVerifyClientCert"
    async with served(site.write(tls_server_config=inline)) as url:
        assert await status(url, tls=site.client(site.authority.issue("scraper"))) == 200
        assert await status(url, tls=site.client()) == 403


async def test_only_the_probes_answer_without_certificate_and_password(site):
    path = site.write(tls_server_config=site.mutual_tls, basic_auth_users={"alice": hashed()})
    scraper, kubelet = site.client(site.authority.issue("scraper")), site.client()
    async with served(path) as url:
        for probe in ["/healthz", "/readyz", "/readyz?verbose"]:
            assert await status(url + probe, tls=kubelet) == 200
        for route in ["/", "/metrics", "/unknown", "/healthz/", "/healthz/../metrics", "//healthz"]:
            exact = URL(url + route, encoded=True)
            assert await status(exact, tls=kubelet, headers=basic("alice")) == 403
            assert await status(exact, tls=scraper) == 401
        assert await status(url, tls=scraper, headers=basic("alice")) == 200


@pytest.mark.parametrize(
    ("policy", "without"), [("RequireAndVerifyClientCert", 403), ("VerifyClientCertIfGiven", 200)]
)
@pytest.mark.parametrize("version", ["TLS12", "TLS13"])
async def test_a_certificate_of_another_authority_is_refused(site, policy, without, version):
    settings = site.mutual_tls | {"client_auth_type": policy, "max_version": version}
    stranger = Authority(site.folder, "other").issue("stranger")
    async with served(site.write(tls_server_config=settings)) as url:
        with pytest.raises(aiohttp.ClientError):
            await fetch(url, tls=site.client(stranger))
        assert await status(url, tls=site.client()) == without
        assert await status(url, tls=site.client(site.authority.issue("scraper"))) == 200


@pytest.mark.parametrize(
    ("names", "expected"), [(["a", "localhost"], 200), (["127.0.0.1"], 200), (["scraper", "local"], 403)]
)
async def test_allowed_names_are_matched_exactly(site, names, expected):
    async with served(site.write(tls_server_config=site.mutual_tls | {"client_allowed_sans": names})) as url:
        assert await status(url, tls=site.client(site.authority.issue("scraper"))) == expected


async def test_min_version_refuses_an_older_client(site):
    older = site.client()
    older.maximum_version = ssl.TLSVersion.TLSv1_2
    async with served(site.write(tls_server_config=site.tls)) as url:
        assert (await handshake(url, older))["protocol"] == "TLSv1.2"
        site.write(tls_server_config=site.tls | {"min_version": "TLS13"})
        with pytest.raises(OSError):
            await handshake(url, older)


@pytest.mark.parametrize(
    ("server_chooses", "cipher"),
    [(True, "ECDHE-ECDSA-CHACHA20-POLY1305"), (False, "ECDHE-ECDSA-AES128-GCM-SHA256")],
)
async def test_cipher_suites_are_chosen_by_their_go_names(site, server_chooses, cipher):
    suites = ["TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"]
    settings = {
        "max_version": "TLS12",
        "cipher_suites": suites,
        "prefer_server_cipher_suites": server_chooses,
    }
    async with served(site.write(tls_server_config=site.tls | settings)) as url:
        assert (await handshake(url, site.client()))["cipher"] == cipher


@pytest.mark.parametrize("curve", ["CurveP384", "CurveP521", "X25519"])
async def test_a_chosen_curve_excludes_the_others(site, curve):
    narrow = site.client()
    narrow.set_ecdh_curve("prime256v1")
    async with served(site.write(tls_server_config=site.tls | {"curve_preferences": [curve]})) as url:
        assert await status(url, tls=site.client()) == 200
        with pytest.raises(OSError):
            await handshake(url, narrow)


async def test_a_renewed_certificate_is_served_once_its_key_has_arrived(site, caplog):
    async def name():
        return (await handshake(url, site.client()))["subject"][0][0][1]

    async with served(site.write(tls_server_config=site.tls)) as url:
        certificate, key = site.authority.issue("renewed")
        certificate.replace(site.folder / "server.crt")
        assert [await name(), await name()] == ["server", "server"]
        assert caplog.text.count("does not belong to the certificate") == 1
        key.replace(site.folder / "server.key")
        assert await name() == "renewed"


async def test_a_secret_volume_is_followed_through_its_links(site):
    volume = site.folder / "volume"
    for version in ["first", "second"]:
        (volume / version).mkdir(parents=True)
        for file in site.authority.issue(version):
            file.replace(volume / version / f"tls{file.suffix}")
    (volume / "..data").symlink_to("first")
    for name in ["tls.crt", "tls.key"]:
        (volume / name).symlink_to(f"..data/{name}")
    settings = {"cert_file": str(volume / "tls.crt"), "key_file": "volume/tls.key"}
    async with served(site.write(tls_server_config=settings)) as url:
        (volume / "..next").symlink_to("second")
        (volume / "..next").replace(volume / "..data")
        assert (await handshake(url, site.client()))["subject"][0][0][1] == "second"


async def test_an_open_connection_does_not_outlive_its_authority(site):
    scraper = site.client(site.authority.issue("scraper"))
    Authority(site.folder, "next")
    async with (
        served(site.write(tls_server_config=site.mutual_tls)) as url,
        aiohttp.ClientSession() as session,
    ):

        async def scrape():
            async with session.get(url, ssl=scraper) as response:
                return await response.text()

        assert await scrape() == "served"
        site.write(tls_server_config=site.mutual_tls | {"client_ca_file": "next.crt"})
        assert (await scrape()).startswith("403")
        with pytest.raises(aiohttp.ClientError):
            await scrape()


async def test_a_reload_cannot_switch_tls_off(site, caplog):
    async with served(site.write(tls_server_config=site.tls)) as url:
        site.path.write_text("")
        assert await status(url, tls=site.client()) == 200
    assert "switching TLS off takes a restart" in caplog.text
