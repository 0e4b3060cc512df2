import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.kueue import (
    HOSTILE,
    SHORT,
    admitted,
    cluster_queue,
    condition,
    local_queue,
    owned_by,
    pending,
    workload,
)
from tests.support.serving import Site

QUEUES = [local_queue(), cluster_queue(queueingStrategy="StrictFIFO")]
TROUBLE = [
    *QUEUES,
    cluster_queue("broken", inactive=("Unknown", HOSTILE)),
    workload("giant", gpus=9),
    workload("behind", created=1),
    workload("hostile", pending(HOSTILE), created=2, metadata=owned_by(HOSTILE)),
    workload("running", *admitted()),
    *(workload(f"w{n}", pending(SHORT), created=3) for n in range(60)),
]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page = context.new_page()
        page.clock.install()
        yield page


@pytest.fixture
def site():
    with Site(TROUBLE) as site:
        yield site


def refresh(page):
    page.clock.run_for(5000)


def test_the_overview_filters_pages_and_leads_to_the_head(page, site):
    requested, errors = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto(site.url)
    expect(page.locator("h1")).to_have_text("2 Workloads will not start without help")
    assert page.locator(".tile strong").all_inner_texts() == ["2", "1", "60", "0", "1"]
    expect(page.locator(".workloads tbody tr")).to_have_count(50)
    page.get_by_text("Next page").click()
    expect(page.locator(".workloads tbody tr")).to_have_count(13)
    page.get_by_label("Cause").select_option("behind_blocked_head")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator(".workloads tbody tr")).to_have_count(1)
    page.get_by_role("link", name="behind", exact=True).click()
    page.get_by_role("link", name="ml/giant").click()
    expect(page.locator(".summary")).to_contain_text("can never give more than 4")
    assert all(url.startswith(site.url) for url in requested)
    assert errors == []


@pytest.mark.parametrize("path", ["/", "/workloads/ml/hostile"])
def test_a_hostile_message_stays_text(page, site, path):
    page.goto(site.url + path)
    with page.expect_response(site.url + path):
        refresh(page)
    text = page.locator("main").inner_text()
    assert "<script>window.hacked=1</script>" in text
    assert "\x1b" not in text and "\u202e" not in text
    assert page.locator("main img, main script").count() == 0
    assert page.evaluate("window.hacked") is None


def test_it_refreshes_keeps_what_is_typed_and_says_when_it_is_out_of_date(page, site):
    page.goto(site.url)
    page.get_by_label("Namespace").fill("half-typed")
    site.change(site.cluster.apply, "DELETED", workload("giant"))
    site.change(site.exporter.view().store.mark_down, "", "connection refused")
    refresh(page)
    expect(page.locator("h1")).to_have_text("1 Workload may be stuck")
    expect(page.locator("#blind")).to_contain_text("cannot see workloads")
    expect(page.get_by_label("Namespace")).to_have_value("half-typed")
    site.stop_serving()
    refresh(page)
    expect(page.locator("#offline")).to_be_visible()


@pytest.mark.parametrize(
    ("conditions", "headline"),
    [
        (admitted(), "Nothing needs action"),
        ([*admitted(), condition("Evicted", True, "Preempted")], "1 incident"),
    ],
)
def test_the_headline_counts_quota_that_is_held_idle(page, conditions, headline):
    with Site([*QUEUES, workload("w", *conditions)]) as site:
        page.goto(site.url)
        expect(page.locator("h1")).to_have_text(headline)


def test_it_is_light_or_dark_and_fits_a_phone(page, site):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(site.url)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for scheme, background in (("light", "rgb(245, 246, 248)"), ("dark", "rgb(15, 17, 21)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", background)
