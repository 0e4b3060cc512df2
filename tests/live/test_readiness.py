"""A new replica is Ready only when a rolling update loses nothing by it."""

import itertools

import pytest

from tests.support.fault_proxy import EVERYTHING, FaultProxy, answer, drop, hang, status
from tests.support.faults import Scene, Watcher
from tests.support.programs import eventually

# Where the fault strikes, what it does, and its reason in `source_errors_total`.
PASSING = {
    "429": ("first page", answer(429), "throttled"),
    "503": ("first page", answer(503), "server_error"),
    "401": ("first page", answer(401), "unauthorized"),
    "no answer": ("first page", hang, "timeout"),
    "no connection": (EVERYTHING, drop, "connection"),
    "429 in discovery": ("other", answer(429), "throttled"),
    "half a list": ("next page", answer(410), "expired"),
}


@pytest.fixture(scope="module")
def scene(cluster):
    cluster.install("kueue-v0.19.2", small=True)
    return Scene(cluster)


@pytest.fixture
def proxy(cluster, scene):
    with FaultProxy(cluster, page_size=2) as proxy:
        yield proxy


def assert_ready_only_with_the_workloads(proxy, watcher, scene):
    proxy.heal()
    eventually(lambda: watcher.get("/readyz").ok)
    assert watcher.scrape().total("workloads") == len(scene.truth())


@pytest.mark.parametrize("fault", PASSING)
def test_a_failing_first_list_is_reported_and_is_not_ready(proxy, scene, fault):
    where, handler, reason = PASSING[fault]
    proxy.on(where, handler)
    # A short timeout only where it is needed, since a loaded machine trips it too.
    with Watcher(proxy.kubeconfig, lasting_refusal=0, page=3 if handler is hang else 60) as watcher:
        watcher.wait_until_down({}, reason, errors=4, ready=False)
        assert_ready_only_with_the_workloads(proxy, watcher, scene)


def test_a_brief_403_is_not_ready(proxy, scene):
    proxy.on("first page", answer(403))
    with Watcher(proxy.kubeconfig, lasting_refusal=600) as watcher:
        watcher.wait_until_down({}, "forbidden", errors=4, ready=False)
        assert_ready_only_with_the_workloads(proxy, watcher, scene)


def test_403s_between_other_failures_are_no_lasting_refusal(proxy):
    answers = itertools.cycle([answer(403), answer(503)])

    async def in_turn(request):
        return await next(answers)(request)

    proxy.on("first page", in_turn)
    with Watcher(proxy.kubeconfig, lasting_refusal=0.1) as watcher:
        watcher.wait_until_down({}, "forbidden", errors=3, ready=False)


@pytest.mark.parametrize(
    ("refusal", "reason"),
    [(answer(403), "forbidden"), (answer(500, status(500, "conversion webhook failed")), "conversion")],
)
def test_a_lasting_refusal_is_ready_and_reported(proxy, refusal, reason):
    proxy.on("first page", refusal)
    with Watcher(proxy.kubeconfig) as watcher:
        watcher.wait_until_down({}, reason, ready=True)
