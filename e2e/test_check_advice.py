"""What `check` says to change. The changed manifest must fit, and then run."""

import json

import pytest

from e2e.control_plane import GROUP, KUEUE_NAMESPACE
from e2e.team import QUEUE, URGENT
from tests.support.daemon import run

MEMORY = {"resources": {"requests": {"cpu": 1, "memory": "1Gi"}}}
CHANGES = {
    "Did you mean main?": ({"labels": dict.fromkeys(QUEUE, "mian")}, {}),
    "Did you mean urgent?": ({"labels": {f"{GROUP}/priority-class": "urgnet"}}, {"labels": URGENT}),
    "Ask for at most 4 cpu in all": ({"count": 5}, {"count": 4}),
    "Ask for at most 3 cpu.": ({"cpu": 4}, {"cpu": 3}),
    "Ask only for cpu": (MEMORY, {}),
    "Change its tolerations, nodeSelector": ({"nodeSelector": {"pool": "elsewhere"}}, {}),
    "Remove runtimeClassName": ({"runtimeClassName": "absent"}, {}),
}


def checked(team, options):
    flags = (f"--kubeconfig={team.cluster.kubeconfig}", f"--kueue-namespace={KUEUE_NAMESPACE}", "-o", "json")
    [job] = json.loads(run("check", "-", *flags, stdin=json.dumps(team.manifest("train", **options))).stdout)[
        "jobs"
    ]
    return job


@pytest.mark.parametrize("advice", CHANGES)
def test_a_job_that_would_never_start(team, advice):
    wrong, right = CHANGES[advice]
    team.queues()
    team.make("LimitRange", {"limits": [{"type": "Container", "max": {"cpu": 3}}]})
    verdict = checked(team, wrong)
    assert (verdict["outcome"], advice in verdict["advice"]) == ("never", True), verdict
    assert checked(team, right)["outcome"] == "fits_now"
    team.job("train", **right)
    team.runs("train")
