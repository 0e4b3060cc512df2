import pytest

from tests.support.chart import container_of, of_kind, only, pod_of, render


@pytest.mark.parametrize("values", [{}, pytest.param({"history": None}, id="values-of-an-older-release")])
def test_by_default_no_claim_can_keep_it_from_starting(values):
    objects = render(values)
    assert {"name": "history", "emptyDir": {}} in pod_of(objects)["spec"]["volumes"]
    [mount] = [each for each in container_of(objects)["volumeMounts"] if each["name"] == "history"]
    assert f"--history.path={mount['mountPath']}/history.db" in container_of(objects)["args"]


def test_with_a_size_each_replica_has_a_claim_that_the_history_cannot_fill():
    objects = render({"history": {"size": "2Gi", "storageClass": "fast"}, "replicas": 2})
    spec = only(objects, "StatefulSet")["spec"]
    [claim], pod = spec["volumeClaimTemplates"], spec["template"]["spec"]
    assert (claim["metadata"]["name"], claim["spec"]["storageClassName"]) == ("history", "fast")
    assert claim["spec"]["resources"]["requests"] == {"storage": "2Gi"}
    assert "--history.max-size=1572864Ki" in pod["containers"][0]["args"]
    assert [each["name"] for each in pod["volumes"]] == ["web-config"]
    assert not of_kind(objects, "Deployment")
