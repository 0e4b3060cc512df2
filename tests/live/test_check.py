"""What `check` learns only from a real API server: the release of Kueue, and the state of Namespaces."""

import json

from click.testing import CliRunner

from kueue_exporter.cli.main import main
from tests.schedulers.kueue.check.test_outcomes import config, plain
from tests.schedulers.kueue.check.test_releases import LONE_LIMIT, WITH_DEFAULTS


def test_a_job_fits_by_the_rules_of_0_19_once_its_namespace_is_managed(cluster):
    def verdict():
        arguments = ["check", "-", "-o", "json", f"--kubeconfig={cluster.kubeconfig}"]
        result = CliRunner().invoke(main, arguments, json.dumps(LONE_LIMIT), catch_exceptions=False)
        assert result.stdout, result.stderr
        [job] = json.loads(result.stdout)["jobs"]
        return job["outcome"], job["summary"]

    cluster.install("kueue-v0.19.2")
    for item in (*WITH_DEFAULTS, config("managedJobsNamespaceSelector: {matchLabels: {queued: gpu}}")):
        cluster.create(item)
    outcome, summary = verdict()
    assert (outcome, "managedJobsNamespaceSelector" in summary) == ("never", True)
    namespace = cluster.request("GET", "/api/v1/namespaces/a")
    namespace["metadata"]["labels"]["queued"] = "gpu"
    cluster.request("PUT", "/api/v1/namespaces/a", namespace)
    outcome, summary = verdict()
    assert (outcome, "3 cpu" in summary) == ("fits_now", True)
    cluster.create(plain("ResourceQuota", "cap", metadata={"namespace": "a"}, spec={"hard": {"cpu": 2}}))
    outcome, summary = verdict()
    assert (outcome, "ResourceQuota cap allows 2" in summary) == ("never", True)
    cluster.request("DELETE", "/api/v1/namespaces/a")
    assert "Namespace a is being deleted" in verdict()[1]
