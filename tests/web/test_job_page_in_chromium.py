import re
import time

import pytest
import requests
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from kueue_exporter.demo import gpu_use, queues, workloads
from kueue_exporter.demo import pods as demo_pods
from tests.support import pods
from tests.support.browser import chromium
from tests.support.daemon import run
from tests.support.kueue import (
    SHORT,
    T0,
    admitted,
    cluster_queue,
    condition,
    local_queue,
    owned_by,
    pending,
    workload,
)
from tests.support.serving import Site

NOW = int(time.time())
HOUR = 3600


def ago(seconds):
    return NOW - T0 - seconds


def in_queue(queue, name, *conditions, **parts):
    job = workload(name, *conditions, queue=queue, **parts)
    job["status"].get("admission", {})["clusterQueue"] = queue
    return job


def evicted(seconds_ago):
    return condition("Evicted", True, "Preempted", "Preempted to accommodate a workload", ago(seconds_ago))


# No Pods can be seen here.
QUOTAS = [
    *(local_queue(name, cluster_queue=name) for name in ("lender", "borrower", "apart", "crowded")),
    *(cluster_queue(name, cohortName="dept") for name in ("lender", "borrower")),
    cluster_queue("apart"),
    cluster_queue("crowded", gpus=45),
    in_queue("borrower", "busy", *admitted(), gpus=2),
    in_queue("borrower", "stuck", *admitted(), evicted(HOUR), gpus=6),
    in_queue("borrower", "next", pending(SHORT), gpus=2),
    in_queue("lender", "reclaims", pending(f"{SHORT}. Pending the preemption of 1 workload(s)"), gpus=4),
    in_queue("apart", "full", *admitted(), gpus=4),
    in_queue("apart", "elsewhere", pending(SHORT)),
    *(in_queue("crowded", f"h{n:02}", *admitted(n)) for n in range(45)),
    in_queue("crowded", "late", pending(SHORT)),
]
STEPS = {
    "pulls": (pods.waiting("ImagePullBackOff"), "gpu-1", "Starting"),
    "crashes": (pods.crashing(), "gpu-1", "Starting"),
    "unplaced": (pods.unschedulable(), "", "Scheduling"),
    "runs": (pods.running(), "gpu-1", "Running"),
}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture(scope="module")
def quotas():
    with Site(QUOTAS) as site:
        yield site


@pytest.fixture(scope="module")
def with_pods():
    objects = [local_queue(), cluster_queue(gpus=8), pods.flavor(), pods.node("gpu-1", gpus=3)]
    for name, (status, node, _) in STEPS.items():
        objects += [pods.admitted_job(name), pods.pod(f"{name}-0", status, node, name)]
    with Site([*objects, pods.batch_job("forgotten", suspend=True)], pods.KINDS) as site:
        yield site


@pytest.fixture(scope="module")
def demo():
    jobs = workloads.objects(NOW, 0)
    objects = [*queues.objects(NOW, 0, jobs), *jobs, *demo_pods.objects(NOW, jobs)]
    with Site(objects) as site:
        site.exporter.stores.gpu_use = gpu_use.readings(objects, NOW, time.time())
        site.exporter.evaluate()
        yield site


def test_a_stuck_eviction_and_the_jobs_that_wait_for_its_quota_lead_to_each_other(page, quotas):
    page.goto(quotas.url + "/workloads/ml/stuck")
    expect(page.locator("h1")).to_have_text("stuck Stuck stopping")
    expect(page.locator("[aria-current=step]")).to_contain_text("Stopping")
    assert sorted(page.locator("#victims td.who a").all_inner_texts()) == ["next", "reclaims"]
    for waiter in ("next", "reclaims"):
        page.locator("#victims").get_by_role("link", name=waiter).click()
        expect(page.locator("#holders tr", has_text="Told to stop")).to_contain_text("ml/stuck")
        page.locator("#verdict").get_by_role("link", name="ml/stuck").click()
    page.goto(quotas.url + "/workloads/ml/busy")
    expect(page.locator("#victims")).to_have_count(0)
    page.goto(quotas.url + "/workloads/ml/elsewhere")
    expect(page.locator("main")).not_to_contain_text("ml/stuck")


def test_a_stuck_evictions_incident_counts_who_waits_though_no_pod_can_be_seen(quotas):
    incidents = requests.get(quotas.url + "/api/v1/incidents", timeout=30).json()["incidents"]
    [stuck] = (each for each in incidents if each["subject"]["name"] == "stuck")
    assert (stuck["affected"], stuck["idle_accelerators"]) == (1, 6)


def test_the_keyboard_leads_through_all_of_the_holders(page, quotas):
    page.goto(quotas.url + "/workloads/ml/late")
    seen = []
    for words in ("20 of 45", "21 to 40 of 45", "41 to 45 of 45"):
        if seen:
            page.get_by_role("link", name="Next holders").press("Enter")
        expect(page.locator("#holders .kind")).to_have_text(f"{words}, largest first")
        seen += page.locator("#holders td:nth-child(2) a").all_inner_texts()
    assert seen == [f"ml/h{n:02}" for n in range(45)]
    expect(page.get_by_role("link", name="Next holders")).to_have_count(0)
    for asked, words in (("99", "41 to 45 of 45"), ("-1", "20 of 45")):
        page.goto(f"{quotas.url}/workloads/ml/late?holders={asked}")
        expect(page.locator("#holders .kind")).to_contain_text(words)
    row = requests.get(quotas.url + "/api/v1/workloads/ml/late", timeout=30).json()
    assert (len(row["holders"]), row["holders_total"]) == (20, 45)
    assert "and 25 more" in run("explain", "late", "-n", "ml", "--server", quotas.url).stdout


def test_an_admitted_job_stands_at_the_step_where_it_is_stuck(page, with_pods):
    for name, (_, _, step) in STEPS.items():
        page.goto(f"{with_pods.url}/workloads/ml/job-{name}")
        expect(page.locator("h1")).to_have_text(re.compile(f"^{name} "))
        expect(page.locator("[aria-current=step]")).to_contain_text(step)
        assert (page.locator("h1 .badge").inner_text() == "Running") is (name == "runs")


def test_one_address_follows_a_job_from_before_its_workload_until_it_is_gone(page, with_pods):
    def shows(badge, step):
        for _ in range(100):
            page.reload()
            if page.locator("h1").inner_text() == f"forgotten {badge}":
                break
        expect(page.locator("h1")).to_have_text(f"forgotten {badge}", timeout=1)
        expect(page.locator("[aria-current=step]")).to_contain_text(step)
        expect(page.locator("#timeline svg")).to_be_visible()

    page.goto(with_pods.url + "/search?q=forgotten")
    page.locator("#unqueued").get_by_role("link", name="Its page").click()
    expect(page.locator(".summary")).to_contain_text("no Workload")
    expect(page.locator("[aria-current=step]")).to_contain_text("Queued")
    job = workload("job-forgotten-1", pending(SHORT), gpus=8, metadata=owned_by("forgotten"))
    with_pods.change(with_pods.cluster.apply, "ADDED", job)
    shows("Waiting", "Quota")
    with_pods.change(with_pods.cluster.apply, "DELETED", pods.batch_job("forgotten"))
    with_pods.change(with_pods.cluster.apply, "DELETED", job)
    shows("Deleted", "Finished")
    expect(page.locator("main")).to_contain_text("no longer in the cluster")
    assert page.goto(with_pods.url + "/jobs/ml/job/never").status == 404


def test_the_timeline_is_drawn_to_scale_and_told_in_words(page, demo):
    errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto(demo.url + "/jobs/vision/job/segmentation")
    picture = page.locator("#timeline").get_by_role("img")
    expect(picture).to_have_accessible_name(re.compile(r"Waiting: 1h\. Running: 2h\. GPUs idle: 3h"))
    widths = [each.bounding_box()["width"] for each in picture.locator("rect").all()]
    assert [6 * width / sum(widths) for width in widths] == pytest.approx([1, 2, 3], abs=0.2)
    expect(page.locator("#timeline li")).to_contain_text(["Submitted", "Admitted", "running", "idle"])
    expect(page.locator("#gpu-use")).to_contain_text("20 of 20 idle")
    page.goto(demo.url + "/jobs/pretraining/job/llm-13b")
    expect(page.locator("#timeline li").last).to_contain_text(
        re.compile(r"Has waited [23]\dm because its image")
    )
    assert errors == []


@pytest.mark.parametrize(
    ("job", "scheme"),
    [("research/job/old-sweep", "dark"), ("vision/job/depth", "light"), ("vision/job/segmentation", "dark")],
)
def test_on_a_phone_the_answer_is_in_sight_and_nothing_is_wider_than_the_screen(page, demo, job, scheme):
    page.set_viewport_size({"width": 360, "height": 640})
    page.emulate_media(color_scheme=scheme)
    page.goto(f"{demo.url}/jobs/{job}")
    expect(page.locator(".summary strong")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert [each["id"] for each in Axe().run(page).response["violations"]] == []
