import re
import time
from html import unescape
from urllib.parse import quote

import pytest
import requests
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from kueue_exporter.base.times import format_time
from kueue_exporter.demo import kai
from tests.support import pods
from tests.support.browser import chromium
from tests.support.kueue import (
    GPU,
    HOSTILE,
    SHORT,
    T0,
    admitted,
    cluster_queue,
    cohort,
    condition,
    local_queue,
    owned_by,
    pending,
    pod_set,
    workload,
)
from tests.support.serving import Site

GREEN = "rgb(19, 106, 56)"
VARIANT = owned_by("running", "Workload", "kueue.x-k8s.io/v1beta2")
TIMED_OUT = {"schedulingStats": {"evictions": [{"reason": "PodsReadyTimeout", "count": 4}]}}
TOMORROW = {"lastTransitionTime": format_time(time.time() + 86400)}


def using(queue, gpus):
    usage = [{"name": "a100", "resources": [{"name": GPU, "total": gpus}]}]
    return queue | {"status": queue["status"] | {"flavorsReservation": usage}}


def hostile_workload():
    """With hostile text in every field that a tenant can write, or can make a controller quote."""
    return workload(
        "hostile",
        pending(HOSTILE, HOSTILE),
        condition("Evicted", True, HOSTILE, HOSTILE),
        namespace="web",
        queue=HOSTILE,
        metadata=owned_by(HOSTILE, HOSTILE),
        spec={"podSets": [pod_set({f"{HOSTILE}/gpu": "1"})]},
        status={"schedulingStats": {"evictions": [{"reason": HOSTILE, "count": 1}]}},
    )


QUEUES = [local_queue(), using(cluster_queue(queueingStrategy="StrictFIFO"), 1)]
OWN = {"namespace": "web", "status": {"admission": {"clusterQueue": "web"}}}
TROUBLE = [
    *QUEUES,
    *kai.objects(int(time.time()), 0),
    cohort("dept", parentName="org"),
    using(cluster_queue("web", cohortName="dept"), 6),
    using(cluster_queue("lender", cohortName="dept"), 1),
    local_queue(namespace="web", cluster_queue="web"),
    local_queue("odd", "web", HOSTILE),
    cluster_queue("broken", inactive=("Unknown", HOSTILE)),
    workload("giant", gpus=9, metadata=owned_by("big-run")),
    workload("behind", created=1, gpus=2),
    workload("running", *admitted(), metadata=owned_by("train")),
    workload("running-spot", *admitted(), metadata=VARIANT),
    hostile_workload(),
    workload("crashed", condition("Finished", True, "Failed", f"Out of retries {HOSTILE}"), **OWN),
    workload("done", condition("Finished", True, "Succeeded"), **OWN),
    workload("early", pending(SHORT) | TOMORROW, namespace="web", spec={"priority": 5}),
    workload(
        "looping",
        *admitted(time.time() - T0),
        condition(
            "Evicted", False, "QuotaReserved", "Previously: Exceeded the PodsReady timeout web/looping", 9
        ),
        namespace="web",
        status=OWN["status"] | TIMED_OUT,
    ),
    *(workload(f"w{n:02}", pending(SHORT), namespace="web", created=n) for n in range(60)),
]
PAGES = [
    *("/", "/queues", "/clusterqueues/team", "/queues/genomics", "/search?q=run", "/workloads/ml/giant"),
    *(
        "/workloads/web/hostile",
        "/workloads/web/crashed",
        "/podgroups/speech/pg-asr-large",
        "/workloads/no/such",
    ),
]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def site():
    with Site(TROUBLE) as site:
        yield site


@pytest.fixture
def own_site():
    """For a test that changes it."""
    with Site(TROUBLE) as site:
        yield site


@pytest.fixture
def page(browser):
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.clock.install()
        yield page


def refresh(page):
    page.clock.run_for(5000)


def names(within):
    return within.locator("td.who a").all_inner_texts()


def test_the_worst_incident_leads_with_who_must_act_its_harm_and_a_command_to_copy(page, site):
    requested, errors = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto(site.url + "/?namespace=ml")
    worst = page.locator(".incident").first
    expect(worst).to_contain_text(
        re.compile(r"ml/giant.*Platform must act.*holds up 1 job, 2 GPUs.*for \d", re.S)
    )
    worst.get_by_role("button").last.click()
    expect(worst.get_by_role("button").last).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").endswith(
        """giant --type=merge -p '{"spec":{"active":false}}'"""
    )
    assert all(url.startswith(site.url) for url in requested)
    assert errors == []


def test_a_blocking_head_shows_its_victims_and_the_command(page, site):
    page.goto(site.url + "/workloads/ml/behind")
    expect(page.locator("#victims")).to_have_count(0)
    page.locator("#verdict").get_by_role("link", name="ml/giant").click()
    expect(page.locator("[aria-current=step]")).to_contain_text("Quota")
    assert names(page.locator("#victims")) == ["behind"]
    expect(page.locator("#victims .command")).to_contain_text('"active":false')


def test_one_tenants_broken_queues_leave_the_others_in_sight(page):
    noisy = [local_queue(f"q{n}", "noisy", f"gone-{n}") for n in range(25)]
    noisy += [workload(f"w{n}", namespace="noisy", queue=f"q{n}") for n in range(0, 25, 2)]
    with Site([*QUEUES, *noisy, workload("typo", pending("LocalQueue x doesn't exist"), queue="x")]) as site:
        page.goto(site.url)
        assert len(subjects := page.locator(".subject").all_inner_texts()) == 4
        assert "Workload ml/typo" in subjects
        page.get_by_role("link", name="noisy (22)").click()
        expect(page.locator("h1")).to_have_text("25 incidents in noisy")


@pytest.mark.parametrize("kind", ["KaiwoQueueConfig", "PodGroup"])
def test_a_forbidden_resource_is_not_taken_for_a_healthy_one(page, kind):
    kinds = [("kaiwo.silogen.ai", "KaiwoQueueConfig"), ("scheduling.run.ai", "PodGroup")]
    with Site([*QUEUES, workload("w", *admitted())], kinds) as site:
        page.goto(site.url)
        expect(page.locator("h1")).to_have_text("No incidents")
        store = next(store for store in site.exporter.stores.wanted() if store.resource.kind == kind)
        problem = f"no permission: needs list and watch on {store.resource.name} across the cluster"
        site.change(store.mark_down, "", f"{problem} (HTTP 403: forbidden)")
        refresh(page)
        expect(page.locator("h1")).to_contain_text("Cannot tell whether anything is wrong")
        expect(page.locator("#blind")).to_contain_text(f"cannot see {store.resource.plural}")
        expect(page.locator("#blind li")).to_have_text(problem)


@pytest.mark.parametrize(
    ("name", "badge", "words", "healthy"),
    [
        ("crashed", "Failed", "Out of retries", False),
        ("looping", "Evicted repeatedly", "after 4 evictions", False),
        ("done", "Finished", "succeeded", True),
    ],
)
def test_a_failed_or_looping_job_says_what_happened(page, site, name, badge, words, healthy):
    page.goto(f"{site.url}/workloads/web/{name}")
    expect(page.locator("h1 .badge")).to_have_text(badge)
    expect(page.locator(".summary")).to_contain_text(words)
    assert ("Nothing to do" in page.locator("#verdict").inner_text()) is healthy
    assert (page.locator("h1 .badge").evaluate("badge => getComputedStyle(badge).color") == GREEN) is healthy


@pytest.mark.parametrize("typed", ["ml", "ml ", " ML"])
def test_a_namespace_shows_its_running_jobs_however_it_is_typed(page, site, typed):
    page.goto(site.url)
    assert "running" not in names(page)
    page.get_by_label("Namespace").fill(typed)
    page.keyboard.press("Enter")
    expect(page.locator("td.who a")).to_have_text(["giant", "behind", "running"])


def test_tiles_and_links_keep_the_filter_and_tiles_count_what_they_list(page, site):
    for query in ("", "namespace=ml", "cluster_queue=web&code=insufficient_quota"):
        html = requests.get(f"{site.url}/?{query}", timeout=30).text
        tiles = re.findall(r'class="tile [^>]*href="([^"]*)".*?<strong>(\d+)', html, re.S)
        assert len(tiles) == 5
        for link, count in tiles:
            listed = requests.get(f"{site.url}/{unescape(link)}", timeout=30).text
            assert re.search(r"\d+ of (\d+), worst|$", listed)[1] == (None if count == "0" else count)
    page.goto(site.url + "/?namespace=web")
    page.locator(".tile.waiting").click()
    page.get_by_text("Next page").click()
    expect(page.locator("td.who a").last).to_have_text("early")
    page.locator("td.who a").last.click()
    page.get_by_role("link", name="Overview").click()
    expect(page).to_have_url(site.url + "/?namespace=web&attention=waiting")


def test_after_going_back_the_form_the_rows_and_the_address_agree(page, site):
    page.goto(site.url + "/?namespace=web")
    page.get_by_label("Namespace").fill("ml")
    page.get_by_label("Cause").select_option("behind_blocked_head")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("td.who a")).to_have_text(["behind"])
    page.go_back()
    expect(page.locator("td.who a")).to_have_count(50)
    expect(page.get_by_label("Namespace")).to_have_value("web")
    expect(page.get_by_label("Cause")).to_have_value("")


def test_selecting_text_pauses_the_refresh_and_says_so(page, own_site):
    page.goto(own_site.url + "/?namespace=ml")
    page.locator(".what").first.select_text()
    expect(page.locator("#paused")).to_be_visible()
    own_site.change(own_site.cluster.apply, "DELETED", workload("giant"))
    with page.expect_request_finished():
        refresh(page)
    assert "giant" in names(page)
    page.evaluate("getSelection().removeAllRanges()")
    expect(page.locator("#paused")).to_be_hidden()
    page.evaluate("refresh()")
    assert "giant" not in names(page)


def test_a_refresh_keeps_the_scroll_the_focus_what_is_open_and_what_is_typed(page, own_site):
    page.goto(own_site.url)
    page.get_by_label("Namespace").fill("half-typed")
    opened = page.locator(".incident", has_text="web/hostile")
    opened.locator("summary").click()
    link = page.locator("td.who").get_by_role("link", name="w20")
    link.focus()
    before = link.bounding_box()["y"]
    own_site.change(own_site.cluster.apply, "DELETED", workload("giant"))
    refresh(page)
    expect(page.locator("#incidents")).not_to_contain_text("giant")
    assert link.bounding_box()["y"] == pytest.approx(before, abs=1)
    expect(link).to_be_focused()
    expect(opened).to_have_attribute("open", "")
    expect(page.get_by_label("Namespace")).to_have_value("half-typed")


def test_nothing_stale_looks_healthy(page, own_site):
    def green(selector):
        tones = "all => all.map(each => getComputedStyle(each, each.matches('li') ? '::before' : null))"
        return page.locator(selector).evaluate_all(
            f"{tones}.some(style => [style.color, style.backgroundColor].includes('{GREEN}'))"
        )

    page.goto(own_site.url + "/?namespace=ml")
    assert green(".badge, .tile strong") and green(".sources li")
    own_site.change(own_site.exporter.stores.kueue.workloads.mark_down, "", "connection refused")
    refresh(page)
    expect(page.locator("#blind")).to_contain_text("cannot see workloads")
    assert not green(".badge, .tile strong") and green(".sources li")
    own_site.stop_serving()
    refresh(page)
    expect(page.locator("#offline")).to_be_visible()
    assert not green(".sources li")
    assert "Current" not in page.locator("#health").inner_text()


def test_a_page_that_is_refused_keeps_its_content_says_so_and_recovers(page, site):
    page.goto(site.url + "/?namespace=ml")
    page.route(
        "**/?namespace=ml", lambda route: route.fulfill(status=429, headers={"Retry-After": "2"}), times=1
    )
    page.evaluate("refresh()")
    expect(page.locator("#busy")).to_be_visible()
    expect(page.locator("#offline")).to_be_hidden()
    expect(page.locator("body.offline #updated")).to_be_visible()
    page.evaluate("refresh()")
    expect(page.locator("#busy")).to_be_hidden()


def test_a_slash_after_an_address_gives_the_page_with_its_style_and_links(page, site):
    assert page.goto(site.url + "/workloads/ml/giant/").status == 200
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")
    page.locator("#facts").get_by_role("link", name="team").click()
    expect(page).to_have_url(site.url + "/clusterqueues/team")


def test_a_time_in_the_future_gives_no_age(page, site):
    for name, words in (("early", "a clock is wrong"), ("w00", "ago")):
        page.goto(f"{site.url}/workloads/web/{name}")
        expect(page.locator("#facts div", has_text="Since")).to_contain_text(words)


def test_a_queue_shows_its_quota_its_holders_its_order_and_its_cohorts(page, site):
    page.goto(site.url + "/queues")
    page.locator(".tree li", has_text="Cohort org").locator("li", has_text="Cohort dept").get_by_text(
        "web"
    ).click()
    expect(page.locator("#quota .legend").first).to_contain_text(re.compile(r"4 used\s+2 borrowed"))
    assert names(page.locator("#holders")) == ["looping"]
    assert names(page.locator("#waiting"))[:3] == ["early", "w00", "w01"]
    page.locator("#tree").get_by_role("link", name="lender").click()
    expect(page.locator("#quota .legend").first).to_contain_text(re.compile(r"2 lent\s*1 free"))
    page.goto(site.url + "/queues/speech")
    expect(page.locator("#quota h3").first).to_contain_text("quota 16 · limit 32")
    assert "pg-asr-large" in names(page.locator("#waiting"))


def test_pods_holders_the_start_the_nodes_and_jobs_without_a_workload_are_shown(page):
    def run_of(number):
        ended = condition("Finished", True, "Succeeded", when=600 + number)
        return workload(f"past-{number}", *admitted(), ended, gpus=4)

    objects = [
        *(local_queue(), using(cluster_queue(gpus=8), 8), pods.flavor(pool="gpu")),
        *(pods.node("gpu-1"), pods.node("gpu-2", unschedulable=True), *map(run_of, range(30))),
        *(pods.admitted_job(name, gpus=4, when=time.time() - T0 - 60) for name in ("train", "tune")),
        pods.pod("train-0", pods.waiting("ImagePullBackOff", HOSTILE), "gpu-1", gpus=4),
        pods.pod("tune-0", pods.running(), "gpu-2", "tune", gpus=4),
        workload("next", pending(SHORT), gpus=4),
        pods.batch_job("forgotten", suspend=True),
    ]
    with Site(objects, pods.KINDS) as site:
        page.goto(site.url + "/workloads/ml/job-train")
        expect(page.locator("[aria-current=step]")).to_contain_text("Starting")
        expect(page.locator("#pods")).to_contain_text(
            re.compile(r"0 of 1 running.*train-0.*on gpu-1.*<script>", re.S)
        )
        page.locator("#victims").get_by_role("link", name="next").click()
        expect(page.locator("#holders tbody tr")).to_contain_text(["job-train", "job-tune"])
        expect(page.locator("#start")).to_contain_text("Likely")
        assert Axe().run(page).violations_count == 0
        page.goto(site.url + "/clusterqueues/team")
        expect(page.locator("#quota")).to_contain_text(
            re.compile(r"4 usable\s*4 cordoned.*quota is 4 more", re.S)
        )
        page.goto(site.url + "/search?q=forgot")
        expect(page.locator("#unqueued .subject")).to_have_text("Job ml/forgotten")


def test_the_keyboard_alone_leads_from_a_search_to_a_copied_command(page, site):
    def tab_to(name):
        for _ in range(25):
            page.keyboard.press("Tab")
            if page.evaluate(
                "document.activeElement.ariaLabel ?? document.activeElement.innerText"
            ).startswith(name):
                return
        pytest.fail(f"the keyboard does not reach {name}")

    page.goto(site.url)
    tab_to("Find a job")
    page.keyboard.type("Job/Big-Run ")
    for target in ("giant", "Copy kubectl"):
        with page.expect_navigation():
            page.keyboard.press("Enter")
        tab_to(target)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Copied")).to_be_focused()


@pytest.mark.parametrize(
    "path", ["/", "/workloads/web/hostile", "/workloads/web/crashed", "/search?q=hostile"]
)
def test_hostile_text_stays_text(page, site, path):
    page.goto(site.url + path)
    page.evaluate("refresh()")
    text = page.locator("main").inner_text()
    assert "<script>window.hacked=1</script>" in text
    assert "\x1b" not in text and "\u202e" not in text
    assert page.locator("main img, main script").count() == 0
    assert page.evaluate("window.hacked") is None


def test_hostile_text_in_an_address_stays_text(page, site):
    for path in ("/search?q=", "/?namespace=", "/?code=", "/clusterqueues/"):
        page.goto(site.url + path + quote('">' + HOSTILE, safe=""))
        assert page.locator("body script, img[src=x]").count() == 0


def test_on_a_phone_the_worst_incident_is_on_the_first_screen(page, site):
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(site.url)
    expect(page.locator(".incident summary").first).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(
    ("scheme", "background"), [("light", "rgb(245, 246, 248)"), ("dark", "rgb(15, 17, 21)")]
)
def test_every_page_fits_and_passes_the_accessibility_checker(browser, site, scheme, background):
    width = 1280 if scheme == "light" else 360
    with browser.new_context(color_scheme=scheme, viewport={"width": width, "height": 800}) as context:
        page = context.new_page()
        for path in PAGES:
            page.goto(site.url + (path if path != "/" else "/?limit=5"))
            expect(page.locator("body")).to_have_css("background-color", background)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
            found = Axe().run(page).response["violations"]
            assert [(each["id"], each["nodes"][0]["html"]) for each in found] == [], path
