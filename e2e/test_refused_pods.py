"""Admitted jobs whose Pods the API server refuses. The fix must make the Pods run."""

import pytest

from e2e.team import PATIENCE, pod_spec
from tests.support.programs import eventually


@pytest.fixture(autouse=True)
def queues(team):
    team.queues()


@pytest.mark.parametrize("fix", ["raised", "removed"])
def test_a_resource_quota(team, fix):
    team.make("ResourceQuota", {"hard": {"requests.cpu": 1}})
    eventually(lambda: team.cluster.get(team.ref("ResourceQuota"))["status"].get("used"), PATIENCE)
    team.job("train", cpu=2)
    team.expect("train", "have the ResourceQuota raised or removed", detail="pods_refused")
    if fix == "raised":
        team.patch("ResourceQuota", spec={"hard": {"requests.cpu": 2}})
    else:
        team.delete("ResourceQuota")
    team.runs("train")


def test_a_limit_range_that_kueue_does_not_apply(team):
    team.make("LimitRange", {"limits": [{"type": "Container", "maxLimitRequestRatio": {"cpu": 2}}]})
    team.job("train", resources={"requests": {"cpu": 1}, "limits": {"cpu": 4}})
    team.expect("train", "that the LimitRange allows", detail="pods_refused")
    team.submit_again("train", resources={"requests": {"cpu": 1}, "limits": {"cpu": 2}})
    team.runs("train")


def test_a_missing_service_account(team):
    team.job("train", serviceAccountName="trainer")
    team.expect("train", "ServiceAccount trainer does not exist", detail="pods_refused")
    team.make("ServiceAccount", None, "trainer")
    team.runs("train")


def test_pod_security(team):
    team.patch("Namespace", metadata={"labels": {"pod-security.kubernetes.io/enforce": "baseline"}})
    team.job("train", securityContext={"seccompProfile": {"type": "Unconfined"}})
    team.expect("train", "the securityContext that it asks for", detail="pods_refused")
    team.submit_again("train", securityContext={"seccompProfile": {"type": "RuntimeDefault"}})
    team.runs("train")


def test_an_admission_policy(team):
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": team.name}}
    policy = {
        "matchConstraints": {"resourceRules": [pods], "namespaceSelector": here},
        "validations": [{"expression": "object.spec.containers[0].image != 'banned'"}],
    }
    team.make("ValidatingAdmissionPolicy", policy)
    team.make("ValidatingAdmissionPolicyBinding", {"policyName": team.name, "validationActions": ["Deny"]})

    def is_in_force():
        url = f"{team.cluster.url}/api/v1/namespaces/{team.name}/pods?dryRun=All"
        probe = team.ref("Pod") | {"spec": pod_spec(image="banned")}
        return not team.cluster.session.post(url, json=probe, timeout=30).ok

    eventually(is_in_force, PATIENCE, 0.5)
    team.job("train", image="banned")
    team.expect("train", f"the admission rule {team.name}", detail="pods_refused")
    team.submit_again("train")
    team.runs("train")
