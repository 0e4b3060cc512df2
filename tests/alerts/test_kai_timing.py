"""When the clock of a KAI alert runs."""

import pytest

from tests.alerts.cases import kai_controller_down, stuck_pod_group, with_kai
from tests.alerts.scrapes import clusters, firing
from tests.alerts.story import DAY, Story
from tests.schedulers.kai import builders as kai
from tests.support.kueue import T0


def controller_down(length, during):
    return kai_controller_down(Story(length), during)


@pytest.mark.parametrize("stale_markers", [True, False])
def test_a_kai_blip_just_before_a_restart_is_no_page(stale_markers, tmp_path):
    clusters(
        blip=controller_down(16, [2]).restarted(range(3, 12)),
        lasts=controller_down(16, range(2, 16)).restarted(range(3, 12)),
    ).assert_fires(
        tmp_path,
        firing("KaiQueueControllerDown", "critical", range(13, 16), cluster="lasts"),
        only='alertname=~"Kai.*"',
        stale_markers=stale_markers,
    )


def test_restarts_that_keep_coming_do_not_reset_a_clock(tmp_path):
    scrapes = controller_down(14, range(1, 14)).restarted(
        range(2, 3), range(5, 6), range(8, 9), range(11, 12)
    )
    scrapes.assert_fires(tmp_path, firing("KaiQueueControllerDown", "critical", range(7, 14)))


def test_a_fault_with_no_timestamp_is_timed_anew_after_a_restart(tmp_path):
    def restarted(fault):
        return fault(with_kai(Story(16)), range(1, 16)).restarted(range(7, 7))

    # Scaling to zero leaves the Deployment's Available condition as old as it was.
    faults = {
        "scaled": (
            "KaiQueueControllerDown",
            lambda story, during: story.put(kai.deployment(replicas=0, available=0), during),
        ),
        "deleted": ("KaiQueueControllerDown", lambda story, during: story.remove(kai.deployment(), during)),
        "webhook": ("KaiWebhookBroken", lambda story, during: story.remove(kai.webhook(), during)),
    }
    clusters(**{name: restarted(fault) for name, (_, fault) in faults.items()}).assert_fires(
        tmp_path,
        *(
            firing(alert, "critical", [6, 7, 8, *range(12, 16)], cluster=name)
            for name, (alert, _) in faults.items()
        ),
    )


def test_a_webhook_stays_broken_when_its_problem_changes(tmp_path):
    story = with_kai(Story(9)).remove(kai.webhook(), range(1, 3)).put(kai.webhook(ca=b""), range(3, 9))
    story.assert_fires(tmp_path, firing("KaiWebhookBroken", "critical", range(6, 9)))


def test_pod_groups_are_stuck_only_when_one_has_been_all_along(tmp_path):
    story = with_kai(Story(40))

    def stuck(queue, during, since=None, name=""):
        story.put(stuck_pod_group(since or during[0], name=queue + name, queue=queue), during)

    for start in range(1, 40, 8):
        stuck("stream", range(start, start + 10), name=str(start))
    stuck("old", range(1, 40), -DAY)
    stuck("old-blip", range(3, 6), -DAY)
    stuck("oldest-left", range(1, 10))
    stuck("oldest-left", range(4, 40), name="-2")
    stuck("flickers", range(1, 40))
    unknown = kai.refusal({"reason": "SomethingNew"}, at=T0 + 60)
    story.put(kai.pod_group(unknown, name="flickers", queue="flickers", created=T0 + 60), range(2, 40, 2))
    expected = [
        firing("KaiPodGroupsStuck", "warning", range(start, 40), namespace="team", queue=queue)
        for queue, start in {"old": 31, "oldest-left": 34, "flickers": 31}.items()
    ]
    story.assert_fires(tmp_path, *expected)
