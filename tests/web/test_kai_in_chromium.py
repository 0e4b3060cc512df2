"""A PodGroup that waits for its parent Queue's limit, as its owner finds it."""

from playwright.sync_api import expect

from tests.schedulers.kai import builders as kai
from tests.support.browser import chromium
from tests.support.pods import node, running, unschedulable
from tests.support.serving import Site

CLUSTER = [
    *kai.department(used=8),
    node("n1", gpus=16),
    kai.runs("own", "team", 2),
    kai.runs("next-door", "sibling", 6, namespace="vision"),
    kai.runs("far-off", "elsewhere", 8),
    kai.member("own", running(), "n1", gpus=2),
    kai.pod_group(kai.stopped_by("dept"), name="first", namespace="ml", created=900),
    kai.pod_group(kai.stopped_by("dept"), name="second", namespace="ml"),
    kai.pod_group(kai.stopped_by("team", asked=9), name="giant", namespace="ml"),
    kai.member("second", unschedulable()),
]


def test_from_a_pods_name_to_its_place_its_holders_and_the_parent_queue():
    with Site(CLUSTER, kai.INSTALLED) as site, chromium() as browser:
        page = browser.new_page()
        page.goto(f"{site.url}/search?q=worker-of-second")
        expect(page.locator("td.who a")).to_have_text(["second"])
        page.locator("td.who a").click()
        expect(page.locator("#verdict")).to_contain_text(
            "Queue dept, which is above its Queue team, is at its limit"
        )
        expect(page.locator("dt:text-is('Queue position') + dd")).to_have_text("2")
        holders = page.locator("#holders a[href*='podgroups/']")
        expect(holders).to_contain_text(["next-door", "own"])
        page.locator("#holders").get_by_role("link", name="team", exact=True).click()
        expect(page.locator("#holders td.who a")).to_have_text(["own"])
        expect(page.locator("#waiting td.who a")).to_have_text(["first", "second", "giant"])
        expect(page.locator("#waiting .position")).to_have_text(["1", "2"])
        page.locator("#tree").get_by_role("link", name="dept").click()
        expect(page.locator("#holders td.who a")).to_have_text(["next-door", "own"])
        expect(page.locator("#holders td.queue")).to_have_text(["sibling", "team"])
        expect(page.locator("#waiting td.who a")).to_have_count(3)
        page.get_by_role("link", name="All of its jobs").click()
        expect(page.locator("#jobs")).to_contain_text("second")
