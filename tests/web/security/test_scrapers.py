"""Who may scrape while the API server gives no answer. The clock is ours, since the limit is an hour."""

import asyncio

import pytest

from kueue_exporter.kube.failures import Reason, RequestFailed
from kueue_exporter.web.security import scrapers
from kueue_exporter.web.security.viewer import Viewer

DOWN = RequestFailed(Reason.CONNECTION, "connection refused")
REFUSED = PermissionError()


@pytest.fixture
def scrape(monkeypatch):
    """Whether a scrape at that minute is served, if its review ends in `error`."""
    known = scrapers.Scrapers()

    async def served(minute, error=None, token="prometheus", answered=None):
        async def review():
            if answered:
                await answered.wait()
            if error:
                raise error
            return Viewer(token)

        monkeypatch.setattr(scrapers, "monotonic", lambda: minute * 60)
        try:
            return await known.admit(token, review) == Viewer(token)
        except (RequestFailed, PermissionError):
            return False

    return served


async def test_scrapes_go_on_for_an_hour_and_each_outage_has_its_own(scrape):
    for start in (0, 100):
        assert await scrape(start)
        assert [await scrape(start + minute, DOWN) for minute in (1, 30, 59, 60)] == [True, True, True, False]


@pytest.mark.parametrize(("minute", "served"), [(5, True), (6, False)])
async def test_only_for_a_token_that_was_allowed_just_before(scrape, minute, served):
    await scrape(0)
    assert (await scrape(minute, DOWN, "another"), await scrape(minute, DOWN)) == (False, served)


@pytest.mark.parametrize("refusal", [REFUSED, RequestFailed(Reason.FORBIDDEN, "no tokenreviews")])
async def test_a_refusal_is_no_outage_and_none_undoes_it(scrape, refusal):
    assert [await scrape(0), await scrape(1, refusal), await scrape(2, DOWN)] == [True, False, False]


async def test_a_silent_server_holds_no_scrape_up_and_its_late_refusal_counts(scrape):
    answered = asyncio.Event()
    await scrape(0)
    assert await scrape(1, REFUSED, answered=answered)
    answered.set()
    await asyncio.sleep(0)
    assert not await scrape(2, DOWN)
