"""Lists and watches that go wrong on their way from the real API server."""

import asyncio
import itertools
import json
import time

import pytest

from tests.support.daemon import run
from tests.support.fault_proxy import EVERYTHING, FaultProxy, answer, drop, hang, status, stream
from tests.support.faults import LONG_WATCH, Scene, Watcher
from tests.support.programs import eventually
from tests.support.replay import watch_lines

LISTS = ("first page", "probe")
TOO_LARGE = status(504, "Timeout: Too large resource version: 9999, current: 12")


@pytest.fixture(scope="module")
def cluster(cluster):
    cluster.install("kueue-v0.19.2")
    return cluster


@pytest.fixture
def scene(cluster):
    return Scene(cluster)


@pytest.fixture
def proxy(cluster):
    with FaultProxy(cluster, page_size=2) as proxy:
        yield proxy


@pytest.fixture
def watcher(proxy, scene):
    """Its watch lasts until the test cuts it."""
    with Watcher(proxy.kubeconfig, **LONG_WATCH) as watcher:
        watcher.wait_until_watching(scene.truth())
        yield watcher


def change_unseen(proxy, scene):
    """Only a later request can show this change."""
    assert proxy.silence_watches() == 1
    scene.change()
    assert proxy.cut_watches() == 1


def test_routine_renewals_need_no_list_and_are_no_outage(proxy, scene):
    with Watcher(proxy.kubeconfig) as watcher:
        watcher.wait_until_watching(scene.truth())
        first_contact = watcher.source("last_contact_timestamp_seconds")
        eventually(lambda: proxy.count("watch") >= 3)
        assert watcher.source("last_contact_timestamp_seconds") > first_contact
        scene.change()
        watcher.wait_until_current(scene.truth(), transitions=1)
        assert (watcher.outages, watcher.source("lists_total"), len(watcher.lines("watching"))) == ([], 1, 1)


def test_one_cut_watch_is_resumed_and_is_no_outage(proxy, scene, watcher):
    change_unseen(proxy, scene)
    watcher.wait_until_current(scene.truth(), transitions=1)
    assert (watcher.outages, watcher.source("lists_total"), watcher.errors("connection")) == ([], 1, 1)


def test_one_cut_renewal_is_no_outage(proxy, scene):
    with Watcher(proxy.kubeconfig) as watcher:
        watcher.wait_until_watching(scene.truth())
        proxy.on("probe", stream(b'{"items": [', then=drop), times=1)
        eventually(lambda: watcher.errors("connection"))
        scene.change()
        watcher.wait_until_current(scene.truth(), transitions=1)
        assert watcher.outages == []


@pytest.mark.parametrize("form", ["event", "status", "too large, as an event", "too large, as a status"])
def test_a_position_that_has_expired_costs_one_list_and_no_outage(proxy, scene, watcher, form):
    refusals = {
        # From the server itself.
        "event": lambda request: proxy.forward(request, resourceVersion="1"),
        "status": answer(410),
        "too large, as an event": stream({"type": "ERROR", "object": TOO_LARGE}),
        "too large, as a status": answer(504, TOO_LARGE),
    }
    proxy.on("watch", refusals[form], times=1)
    change_unseen(proxy, scene)
    watcher.wait_until_current(scene.truth(), transitions=1)
    assert (watcher.outages, watcher.source("lists_total"), watcher.errors("expired")) == ([], 2, 1)


def test_a_continue_token_that_expires_shows_no_half_list(proxy, scene, watcher):
    expired = status(410) | {"metadata": {"continue": "inconsistent"}}
    proxy.on("watch", answer(410), times=1)
    proxy.on("next page", answer(410, expired))
    scene.add("added")
    before = scene.truth()
    watcher.wait_until_current(before, transitions=1)
    change_unseen(proxy, scene)
    watcher.wait_until_down(before, "expired", errors=3)
    proxy.heal()
    watcher.wait_until_current(scene.truth(), transitions=2)
    limits = [int(query["limit"]) for _, kind, query in proxy.requests if kind == "first page"]
    assert limits[:4] == [500, 500, 1000, 2000]
    assert all(query.get("continue") != "inconsistent" for _, _, query in proxy.requests)


@pytest.mark.parametrize("fault", [answer(429), answer(503), stream(b"{", then=drop)], ids=[429, 503, "cut"])
def test_a_refused_page_does_not_restart_its_list(proxy, scene, fault):
    proxy.on("next page", fault, times=2)
    with Watcher(proxy.kubeconfig) as watcher:
        watcher.wait_until_watching(scene.truth())
        assert (proxy.count("first page"), proxy.count("next page")) == (1, 3)


def test_a_silent_connection(proxy, scene):
    before = scene.truth()
    with Watcher(proxy.kubeconfig, grace=0.5, request=2) as watcher:
        watcher.wait_until_watching(before)
        eventually(proxy.silence_watches)
        proxy.on(EVERYTHING, proxy.hold)
        watcher.wait_until_down(before, "timeout")
        scene.change()
        proxy.heal()
        watcher.wait_until_current(scene.truth(), transitions=1)


def test_watches_that_are_all_accepted_and_silent_leave_no_frozen_picture(proxy, scene):
    proxy.on("watch", stream(then=hang))
    with Watcher(proxy.kubeconfig, grace=0.3) as watcher:
        watcher.wait_until_watching(scene.truth())
        scene.change()
        watcher.wait_until_current(scene.truth(), transitions=1)
        assert watcher.errors("timeout") >= 1


def test_a_watch_that_is_overdue_but_busy_is_no_fault(proxy, scene):
    async def storm(request):
        response = await stream()(request)
        while True:
            await response.write(json.dumps({"type": "MODIFIED", "object": scene.kept}).encode() + b"\n")
            await asyncio.sleep(0.01)

    fault = proxy.on("watch", storm)
    with Watcher(proxy.kubeconfig, grace=2) as watcher:
        eventually(lambda: len(fault.hits) == 2)
        assert (watcher.outages, watcher.errors("timeout"), watcher.source("lists_total")) == ([], 0, 1)


def test_a_relist_that_drags_on_is_an_outage_before_any_request_fails(proxy, scene):
    before = scene.truth()
    with Watcher(proxy.kubeconfig, unproven=2, page=600) as watcher:
        watcher.wait_until_watching(before)
        held = proxy.on("next page", proxy.hold)
        proxy.on("watch", answer(410), times=1)
        eventually(lambda: held.hits)
        scene.change()
        watcher.wait_until_down(before, "expired")
        assert "nothing has proved the cache current" in watcher.problems()[0]
        proxy.heal()
        watcher.wait_until_current(scene.truth(), transitions=1)


BROKEN_WATCHES = {
    "cut in mid-line": (stream(b'{"type": "DELETED", "object": {"meta', then=drop), "connection"),
    "ended in mid-line": (stream(b'{"type": "DELETED", "object": {"meta'), "connection"),
    "ended at once": (stream(), "connection"),
    "garbage": (stream(b"\x00\xff<html>\n", then=hang), "bad_response"),
    "no event": (stream({"type": "SURPRISE", "object": {}}, then=hang), "bad_response"),
    "no name": (stream({"type": "DELETED", "object": {"metadata": {}}}, then=hang), "bad_response"),
    "endless line": (stream(b"x" * (2**24 + 1), then=hang), "bad_response"),
    "410 for ever": (answer(410), "expired"),
    "error event": (stream({"type": "ERROR", "object": status(500)}), "server_error"),
}


@pytest.mark.parametrize(("fault", "reason"), BROKEN_WATCHES.values(), ids=BROKEN_WATCHES)
def test_watches_that_keep_breaking_are_an_outage_with_one_log_line(proxy, scene, watcher, fault, reason):
    proxy.on("watch", fault)
    proxy.cut_watches()
    watcher.wait_until_down(scene.truth(), reason, errors=3)
    # One, unless a loaded machine made the fault so slow that the watch counted as established again.
    assert 1 <= len(watcher.problems()) <= len(watcher.lines("watching"))
    scene.change()
    proxy.heal()
    watcher.wait_until_current(scene.truth(), transitions=1)


def test_events_that_come_in_one_read_with_garbage_are_not_lost(proxy, scene, watcher):
    switched_off = scene.kept | {"spec": scene.kept["spec"] | {"active": False}}
    there_and_back = watch_lines({"type": "MODIFIED", "object": item} for item in (switched_off, scene.kept))
    proxy.on("watch", stream(there_and_back + b"<html>\n", then=hang), times=1)
    proxy.cut_watches()
    eventually(lambda: watcher.errors("bad_response"))
    watcher.wait_until_current(scene.truth(), transitions=2)


NOT_AN_ANSWER = {
    "a login page": (EVERYTHING, answer(200, "<html>Sign in</html>")),
    "an empty object": (EVERYTHING, answer(200, {})),
    "a redirect": (EVERYTHING, answer(302, "")),
    "an ingress with no backend": (EVERYTHING, answer(404, "default backend - 404")),
    "an empty object for a list": (LISTS, answer(200, {})),
}


@pytest.mark.parametrize(("kinds", "fault"), NOT_AN_ANSWER.values(), ids=NOT_AN_ANSWER)
def test_what_is_no_api_server_never_reads_as_an_empty_cluster(proxy, scene, watcher, kinds, fault):
    before = scene.truth()
    proxy.on(kinds, fault)
    change_unseen(proxy, scene)
    watcher.wait_until_down(before, "bad_response", errors=3)
    proxy.heal()
    watcher.wait_until_current(scene.truth(), transitions=1)


def test_an_object_of_1_4_mb_comes_through_a_watch_and_a_list(cluster, scene):
    container = {"name": "main", "image": "trainer", "args": ["x" * 1_400_000]}
    large = {"podSets": [{"name": "main", "count": 1, "template": {"spec": {"containers": [container]}}}]}
    with Watcher(cluster.kubeconfig) as watcher:
        watcher.wait_until_watching(scene.truth())
        scene.add("large", spec=large)
        watcher.wait_until_current(scene.truth(), transitions=1)
        assert (watcher.source("lists_total"), watcher.outages) == (1, [])
    with Watcher(cluster.kubeconfig) as watcher:
        watcher.wait_until_watching(scene.truth())


@pytest.mark.parametrize(("code", "reason"), [(429, "throttled"), (503, "server_error")])
def test_retry_after_is_kept_to(proxy, scene, watcher, code, reason):
    before = scene.truth()
    fault = proxy.on(LISTS, answer(code, "Too many requests, please try again later.", retry_after=1))
    change_unseen(proxy, scene)
    watcher.wait_until_down(before, reason, errors=2)
    proxy.heal()
    watcher.wait_until_current(scene.truth(), transitions=1)
    assert fault.hits[1] - fault.hits[0] >= 1
    assert watcher.problems() == [f"HTTP {code}: Too many requests, please try again later."]


def test_retries_back_off_and_changing_errors_are_each_logged_once(proxy, scene):
    codes = itertools.cycle([500, 429])

    async def alternate(request):
        return await answer(next(codes))(request)

    fault = proxy.on(LISTS, alternate)
    with Watcher(proxy.kubeconfig, longest_backoff=20) as watcher:
        watcher.wait_until_down({}, "throttled", errors=3, ready=False)
        assert not watcher.scrape().series("workloads_by_code")
        assert len(watcher.problems()) == 2
    for retry, (earlier, later) in enumerate(itertools.pairwise(fault.hits)):
        assert later - earlier >= watcher.timing.first_backoff * 2**retry / 2


@pytest.mark.parametrize(("times", "status_code"), [(1, 0), (100, 1)], ids=["once", "for ever"])
def test_explain_tries_again_a_few_times(proxy, scene, times, status_code):
    fault = proxy.on("first page", answer(429), times)
    result = run("explain", "-A", "--all", f"--kubeconfig={proxy.kubeconfig}")
    assert (result.returncode, len(fault.hits)) == (status_code, min(times, 4))
    assert "HTTP 429" in result.stderr if status_code else "kept" in result.stdout


def test_qps_and_burst_hold(proxy, scene):
    qps, burst = 10, 3
    watcher = Watcher(proxy.kubeconfig, limits=(qps, burst))
    started = time.monotonic()
    with watcher:
        watcher.wait_until_watching(scene.truth())
        eventually(lambda: len(proxy.requests) >= 20)
    for number, (arrived, _, _) in enumerate(proxy.requests, 1):
        assert number <= burst + qps * (arrived - started)


@pytest.mark.parametrize("bug", [ZeroDivisionError, asyncio.CancelledError])
def test_a_watch_that_dies_of_a_bug_is_logged_and_starts_again(scene, watcher, monkeypatch, bug):
    def fail(*_):
        raise bug

    before, store = scene.truth(), watcher.exporter.stores.kueue.workloads
    monkeypatch.setattr(store, "apply", fail)
    monkeypatch.setattr(store, "stage", fail)
    scene.change()
    watcher.wait_until_down(before, "internal", errors=3)
    [line] = watcher.lines("the watch died of a bug and starts again")
    assert line["exc_info"]
    monkeypatch.undo()
    watcher.wait_until_current(scene.truth(), transitions=1)
