"""The overview, the queues and the search, as on-call and a tenant use them."""

import re
import time

import pytest
import requests
from aiohttp import web
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from kueue_exporter.demo import gpu_use, kai, kaiwo, queues, workloads
from kueue_exporter.demo import pods as demo_pods
from kueue_exporter.web.security.viewer import VIEWER, Viewer
from tests.support import pods
from tests.support.browser import chromium
from tests.support.kueue import (
    GPU,
    KINDS,
    SHORT,
    admitted,
    cluster_queue,
    cohort,
    local_queue,
    owned_by,
    pending,
    resource_group,
    workload,
)
from tests.support.serving import Site

expect.set_options(timeout=30_000)


def holding(queue, gpus, flavor="a100"):
    """A ClusterQueue's own namespace, with one job that holds so much."""
    assignment = {"name": "main", "flavors": {GPU: flavor}, "resourceUsage": {GPU: str(gpus)}}
    admission = {"admission": {"clusterQueue": queue, "podSetAssignments": [assignment]}}
    job = workload(f"in-{queue}", *admitted(), namespace=queue, gpus=gpus, status=admission)
    return local_queue(namespace=queue, cluster_queue=queue), job


def lease():
    spec = {"renewTime": time.strftime("%FT%TZ", time.gmtime(time.time() + 3600))}
    metadata = {"namespace": "kueue-system"}
    return pods.core_object(
        "Lease", queues.LEADER_LEASE, "coordination.k8s.io/v1", metadata=metadata, spec=spec
    )


CLUSTER = [
    *(local_queue(), cluster_queue(queueingStrategy="StrictFIFO"), workload("giant", gpus=9)),
    *(workload(f"behind-{n}", created=1 + n) for n in range(5)),
    cluster_queue("two", resourceGroups=[resource_group(a100={GPU: 8}, h100={GPU: 16})]),
    *holding("two", 12, "h100"),
    *(cluster_queue("cut"), *holding("cut", 16)),
    *(cohort("dept", 24), cluster_queue("borrower", cohortName="dept"), *holding("borrower", 16)),
    *(cluster_queue("alone", cohortName="empty"), *holding("alone", 16)),
    cluster_queue("unused", inactive=("FlavorNotFound", "references missing ResourceFlavor(s): a100")),
    local_queue(namespace="lost", cluster_queue="gone"),
    workload("astray", pending("ClusterQueue gone doesn't exist", "Inadmissible"), namespace="lost"),
]


def with_tenants(app):
    """The header X-Namespaces stands for a token that may read just those."""

    @web.middleware
    async def sign_in(request, handler):
        if "X-Namespaces" in request.headers:
            request[VIEWER] = Viewer("someone", frozenset(request.headers["X-Namespaces"].split()) - {"-"})
        return await handler(request)

    app.middlewares.insert(0, sign_in)
    return app


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def site():
    with Site(CLUSTER, around=with_tenants) as site:
        yield site


@pytest.fixture(scope="module")
def demo():
    now = int(time.time())
    jobs = workloads.objects(now, 0)
    objects = [*queues.objects(now, 0, jobs), *jobs, *demo_pods.objects(now, jobs)]
    with Site([*objects, *kaiwo.objects(now, 0), *kai.objects(now, 0)], around=with_tenants) as site:
        site.exporter.stores.gpu_use = gpu_use.readings(objects, now, now)
        site.exporter.evaluate()
        yield site


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def page(tab):
    tab.set_extra_http_headers({})
    return tab


def branch(page, key):
    return page.locator(f'[data-key="{key}"] > .branch')


def test_the_list_has_every_flavor_of_a_queue_and_a_cohorts_own_quota(page, site):
    page.goto(site.url + "/queues")
    expect(branch(page, "ClusterQueue two").locator(".amount")).to_have_text(
        [f"0 of 8 {GPU} (a100)", f"12 of 16 {GPU} (h100)"]
    )
    expect(branch(page, "Cohort empty")).to_have_text("Cohort empty")
    for path in ("/queues", "/clusterqueues/borrower"):
        page.goto(site.url + path)
        expect(branch(page, "Cohort dept")).to_contain_text(f"24 {GPU} (a100) of its own")


@pytest.mark.parametrize(
    ("queue", "words"), [("cut", "over its quota"), ("alone", "over its quota"), ("borrower", "borrowed")]
)
def test_only_what_somebody_lends_is_borrowed(page, site, queue, words):
    page.goto(f"{site.url}/clusterqueues/{queue}")
    expect(page.locator("#quota .legend").first.locator("span")).to_have_text(
        ["4 used", f"12 {words}", "0 free"]
    )
    page.goto(site.url + "/queues")
    assert ("12 over its quota" in branch(page, f"ClusterQueue {queue}").inner_text()) is (
        words != "borrowed"
    )


def test_a_blocked_queue_is_marked_and_each_queue_shows_its_own_incidents(page, site):
    page.goto(site.url + "/queues")
    expect(branch(page, "ClusterQueue two").locator(".badge")).to_have_count(0)
    expect(branch(page, "ClusterQueue team").locator(".badge")).to_have_text("Blocked")
    page.get_by_role("link", name="team").click()
    expect(page.locator("h1 .badge")).to_have_text("Blocked")
    expect(page.locator(".subject")).to_have_text(["Workload ml/giant"])
    page.goto(site.url + "/clusterqueues/unused")
    expect(page.locator(".subject")).to_have_text(["ClusterQueue unused"])
    page.goto(site.url + "/clusterqueues/two")
    expect(page.locator(".subject")).to_have_count(0)


def test_an_incident_leads_to_its_runbook_its_queue_and_the_jobs_that_it_holds_up(page, site):
    behind = [f"behind-{n}" for n in range(5)]
    for link, part, expected in (
        ("Runbook", "h1", "KueueQueueBlocked"),
        ("team", "h1", "team Blocked"),
        ("ml/behind-0", "h1", re.compile("behind-0")),
        ("and 2 more", "td.who a", behind),
    ):
        page.goto(site.url)
        page.locator(".incident").first.get_by_role("link", name=link, exact=True).click()
        expect(page.locator(part)).to_have_text(expected)


def test_no_link_of_an_incident_is_dead_even_where_its_queue_is_missing(page, site, demo):
    for each, subject in ((site, "gone"), (demo, "Queue sciences")):
        page.goto(each.url)
        expect(page.locator("#incidents")).to_contain_text(subject)
        links = set(page.locator("#incidents a").evaluate_all("all => all.map(link => link.href)"))
        assert len(links) > 5
        assert [link for link in links if not requests.get(link, timeout=30).ok] == []


def test_a_namespace_counts_only_its_own_incidents(page, demo):
    page.goto(demo.url + "/?namespace=quiet")
    expect(page.locator("h1")).to_have_text(
        re.compile(r"^No incidents in quiet; \d incidents in the cluster$")
    )
    page.goto(demo.url + "/?namespace=simulation")
    expect(page.locator("h1")).to_have_text("1 incident in simulation")
    expect(page.locator("#shared")).to_contain_text("of the cluster")
    expect(page.locator("#failures, #idle")).to_have_count(0)


def test_the_headline_and_the_title_say_stale_until_the_exporter_is_back(page):
    def says(words):
        page.evaluate("refresh()")
        expect(page.locator("h1")).to_have_text(words)
        expect(page).to_have_title(re.compile(f"^{words}"))

    stale = "Stale: Cannot tell whether anything is wrong"
    with Site([local_queue(), cluster_queue(), workload("w", *admitted())]) as site:
        page.goto(site.url)
        for words in (stale, stale, "No incidents"):
            page.context.set_offline(words == stale)
            says(words)
        site.stop_serving()
        says(stale)
        expect(page.locator("#offline")).to_be_in_viewport()


def test_a_tab_in_the_background_learns_that_it_is_stale(browser):
    with browser.new_context() as context, Site([local_queue(), cluster_queue()]) as site:
        page = context.new_page()
        page.clock.install()
        page.goto(site.url + "/queues")
        page.evaluate("Object.defineProperty(document, 'hidden', {value: true}); refresh()")
        site.stop_serving()
        page.clock.run_for(70_000)
        expect(page).to_have_title(re.compile("^Stale: Queues"))


def test_kaiwo_and_kai_have_a_line_each_when_healthy_too_and_no_source_has_two(page, site, demo):
    lines = page.locator("#schedulers li .while-online")
    page.goto(demo.url)
    expect(page.locator("#schedulers strong")).to_have_text(["Kueue", "Kaiwo", "KAI Scheduler"])
    expect(lines).to_contain_text(["", "kaiwo_failed", "kai_queue_orphaned"])
    sources = page.locator("#sources li > span").all_inner_texts()
    assert len(sources) == len(set(sources)) > 10
    page.goto(site.url)
    expect(lines).to_have_text([re.compile("^Cannot tell"), "Not installed", "Not installed"])
    kinds = [*KINDS, ("kaiwo.silogen.ai", "KaiwoQueueConfig"), ("scheduling.run.ai", "PodGroup")]
    with Site([lease()], kinds) as healthy:
        page.goto(healthy.url)
        expect(lines).to_have_text(["Healthy"] * 3)
        store = next(each for each in healthy.exporter.stores.wanted() if each.resource.kind == "PodGroup")
        healthy.change(store.mark_down, "", "connection refused")
        page.evaluate("refresh()")
        expect(lines).to_have_text(["Healthy", "Healthy", "Cannot tell without podgroups"])


def test_only_admins_read_that_kueues_configuration_was_not_found(page, site):
    page.goto(site.url)
    expect(page.locator("#config-problem")).to_have_count(0)
    other = pods.config_map("other", "kueue-system", colour="blue")
    with Site([lease(), other, local_queue()], around=with_tenants) as lacking:
        page.goto(lacking.url)
        expect(page.locator("#config-problem")).to_contain_text("Kueue's configuration is not read")
        page.set_extra_http_headers({"X-Namespaces": "ml"})
        assert page.goto(lacking.url).ok
        expect(page.locator("#config-problem")).to_have_count(0)


def test_what_a_chat_adds_to_a_link_is_ignored_but_a_slip_is_not(page, site):
    for path in ("/?", "/history?", "/queues?", "/nodes?", "/search?q=giant&", "/?namespace=two&"):
        assert page.goto(f"{site.url}{path}utm_source=chat&fbclid=1").status == 200, path
    expect(page.locator("td.who a")).to_have_text(["in-two"])
    for path in ("/?namespaces=two", "/history?outcom=failed", "/api/v1/workloads?utm_source=chat"):
        assert requests.get(site.url + path, timeout=30).status_code == 400


def test_a_search_finds_a_pods_job_beside_those_of_a_like_name_and_the_worst_first(page):
    objects = [
        *(local_queue(), cluster_queue(), pods.node("gpu-1")),
        pods.admitted_job("train", when=5),
        pods.pod("worker-0", pods.waiting("ImagePullBackOff"), "gpu-1"),
        pods.admitted_job("tune", when=5),
        pods.pod("worker-1", pods.running(), "gpu-1", "tune"),
        workload("coworker-1-waits", pending(SHORT), created=9, gpus=4, metadata=owned_by("other")),
    ]
    with Site(objects, pods.KINDS) as site:
        for words, jobs in (
            ("worker-1", ["job-tune", "coworker-1-waits"]),
            ("worker", ["job-train", "coworker-1-waits", "job-tune"]),
        ):
            page.goto(f"{site.url}/search?q={words}")
            expect(page.locator("td.who a")).to_have_text(jobs)


def test_a_token_that_may_see_nothing_is_told_so(page, site):
    page.set_extra_http_headers({"X-Namespaces": "-"})
    for path in ("/", "/queues", "/history", "/search?q=giant"):
        assert page.goto(site.url + path).status == 403
        expect(page.locator("h1")).to_have_text("No permission")
    page.set_extra_http_headers({"X-Namespaces": "two"})
    page.goto(site.url)
    expect(page.locator("h1")).to_have_text("No incidents")


def test_on_a_phone_the_keyboard_leads_past_the_worst_incident_to_failures_nodes_and_idle_gpus(browser, demo):
    with browser.new_context(color_scheme="dark", viewport={"width": 360, "height": 640}) as context:
        page = context.new_page()
        for tabs, card, expected in (
            (1, "#failures", "Failed"),
            (2, "#bad-nodes", "a100-10"),
            (3, "#idle", "20 of 20 idle"),
        ):
            page.goto(demo.url + "/?limit=1")
            expect(page.locator(".incident summary").first).to_be_in_viewport(ratio=1)
            expect(page.locator(".incident").first).to_contain_text("Blocks the StrictFIFO")
            for key in ("Tab", "Enter", *["Tab"] * tabs, "Enter"):
                page.keyboard.press(key)
            expect(page.locator(card)).to_be_in_viewport()
            page.keyboard.press("Tab")
            page.keyboard.press("Enter")
            page.wait_for_url(lambda url: "limit=1" not in url)
            expect(page.locator("main")).to_contain_text(expected)
        for path in ("/?namespace=vision&limit=1", "/nodes", "/history?limit=3", "/clusterqueues/vision"):
            page.goto(demo.url + path)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
            found = Axe().run(page).response["violations"]
            assert [(each["id"], each["nodes"][0]["html"]) for each in found] == [], path
        expect(page.locator("#use")).to_contain_text(
            re.compile(r"24 reserved · 20 running\s+0 busy\s*20 idle\s*4 not running")
        )
