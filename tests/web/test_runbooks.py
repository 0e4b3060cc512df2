import re

import pytest
from yarl import URL

from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.model.settings import Settings
from kueue_exporter.web.app import make_app
from tests.alerts.rule_files import alerts, with_page_and_runbook


@pytest.fixture
async def client(aiohttp_client):
    """An exporter that has listed nothing, and asks for tokens that it has no means to check."""
    return await aiohttp_client(make_app(Exporter(Settings()), reviews=object()))


async def page(client, path, status=200):
    response = await client.get(path)
    assert response.status == status, path
    return await response.text()


async def test_every_alerts_link_and_every_link_from_there_works_without_a_token(client):
    assert (await client.get("/")).status == 401
    for rule in alerts():
        url = URL(with_page_and_runbook(rule)["annotations"]["runbook_url"])
        html = await page(client, url.path)
        assert f">{rule['alert']}</h1>" in html
        for link in set(re.findall(r'(?:href|src)="([^"]+)"', html)) - {"../"}:
            target = url.join(URL(link))
            linked = await page(client, target.path)
            assert not target.fragment or f'id="{target.fragment}"' in linked, link


async def test_tables_and_commands_are_rendered_and_the_suffix_is_optional(client):
    html = await page(client, "/runbooks/KueueControllerDown")
    assert "<td>OOMKilled</td>" in html
    assert '<pre><code class="language-sh">kubectl' in html


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/runbooks", 200),
        ("/runbooks/", 200),
        ("/runbooks/<b>Old.md", 404),
        ("/runbooks/..%2Falerts.md", 404),
    ],
)
async def test_any_other_address_lists_the_runbooks(client, path, status):
    html = await page(client, path, status)
    assert set(re.findall(r'runbooks/(\w+)\.md"', html)) == {rule["alert"] for rule in alerts()}
    assert "<b>" not in html
