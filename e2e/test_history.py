"""A job is explained after it has gone, by an exporter that was killed in between."""

import json

from e2e.team import PATIENCE, Team
from tests.support.daemon import Daemon, run
from tests.support.programs import eventually

SECRET = "made-up-token-51c9"


def test_a_job_that_fails_and_is_deleted_at_once_outlives_the_exporter(plane, tmp_path):
    path = tmp_path / "history.db"
    flags = "serve", f"--kubeconfig={plane.cluster.kubeconfig}", f"--history.path={path}"
    with Daemon(tmp_path, *flags) as first:
        team = Team(plane, first, "history")
        team.queues()
        manifest = team.manifest("train")
        manifest["spec"] |= {"backoffLimit": 0, "ttlSecondsAfterFinished": 0}
        team.cluster.create(manifest)
        team.runs("train")
        one = f"/api/v1/workloads/{team.name}/{team.row('train')['name']}"
        eventually(lambda: first.get(one).json()["timeline"][-1]["step"] == "running", PATIENCE)
        [pod] = team.pods()
        killed = {"terminated": {"reason": "OOMKilled", "exitCode": 137, "message": f"token={SECRET}"}}
        container = pod["status"]["containerStatuses"][0] | {"ready": False, "state": killed}
        team.cluster.set_status(
            team.ref("Pod", pod["metadata"]["name"]), {"phase": "Failed", "containerStatuses": [container]}
        )
        eventually(lambda: not team.row("train") and not team.pods() and "job ended" in first.log, PATIENCE)
    # Leaving the block has sent it SIGKILL.
    with Daemon(tmp_path, *flags) as second:
        answer = run("explain", "job/train", "-n", team.name, "--server", second.url, "-o", "json")
        assert answer.returncode == 0, answer.stderr
        [row] = json.loads(answer.stdout)["workloads"]
        failure = row["failure"]
        assert (failure["reason"], failure["pod"]) == ("out_of_memory", pod["metadata"]["name"])
        assert [step["step"] for step in row["timeline"] if step["step"] != "waiting"] == [
            "queued",
            "admitted",
            "running",
            "ended",
        ]
        assert "out of memory" in second.get(f"/workloads/{team.name}/{row['name']}").text
        assert len(second.get("/api/v1/history", params={"namespace": team.name}).json()["jobs"]) == 1
    assert SECRET not in answer.stdout + first.log + second.log + path.read_text("latin-1")
