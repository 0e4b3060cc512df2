"""What the values do to the objects. tests/live/test_chart_installs.py applies them."""

import json

import pytest
import yaml

from kueue_exporter import __version__
from tests.support.chart import (
    CHART,
    EVERY_OPTION,
    container_of,
    helm,
    named,
    of_kind,
    only,
    pod_of,
    refusal,
    render,
)

PROBES = {"startupProbe": "/readyz", "readinessProbe": "/readyz", "livenessProbe": "/healthz"}


def reading_role(objects):
    return named(objects, "ClusterRole", "monitoring:kueue-exporter")


@pytest.mark.parametrize(
    "values", [{}, EVERY_OPTION | {"namespaces": ["a", "b"], "webConfig": {"secret": "web"}}]
)
def test_helm_lint_passes(values):
    result = helm("lint", "--strict", CHART, values=values)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_defaults_need_no_operator_and_run_this_version():
    objects = render()
    assert {item["apiVersion"] for item in objects} == {"v1", "apps/v1", "rbac.authorization.k8s.io/v1"}
    container = container_of(objects)
    assert container["image"] == f"kueue-exporter:{__version__}"
    assert {"--qps=50", "--burst=100", "--web.listen-address=:8080"} <= set(container["args"])
    assert container["securityContext"]["readOnlyRootFilesystem"] is True
    assert container["startupProbe"]["periodSeconds"] * container["startupProbe"]["failureThreshold"] >= 600
    assert pod_of(objects)["spec"]["enableServiceLinks"] is False


def test_the_schema_and_the_defaults_name_the_same_values():
    def compare(schema, values, path):
        if "properties" in schema:
            assert set(schema["properties"]) - (set() if path else {"global", "enabled"}) == set(values), path
            for name, value in values.items():
                compare(schema["properties"][name], value, f"{path}.{name}")

    schema = json.loads((CHART / "values.schema.json").read_text())
    compare(schema, yaml.safe_load((CHART / "values.yaml").read_text()), "")


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replicaCount": 2}, "replicaCount"),
        ({"qps": 0}, "qps"),
        ({"namespaces": ["Team A"]}, "namespaces"),
        ({"kueue": {"podsReadyTimeout": "soon"}}, "podsReadyTimeout"),
        ({"webConfig": {"tls": True}}, "need webConfig.secret"),
        ({"webConfig": {"secret": "web"}, "tls": {"secret": "mine"}}, "only one of tls.secret"),
        ({"webConfig": {"secret": "web"}, "webAuth": "kubernetes"}, "tokens would travel unencrypted"),
        ({"serviceMonitor": {"enabled": True, "basicAuth": {"username": {}}}}, "asks for tokens"),
        ({"serviceMonitor": {"enabled": True, "interval": "15s", "scrapeTimeout": "20s"}}, "at least"),
        ({"serviceAccount": {"create": False}}, "serviceAccount.name is required"),
    ],
)
def test_mistaken_values_are_refused(values, cause):
    assert cause in refusal(values)


def test_extra_labels_reach_everything_but_cannot_break_a_selector():
    labels = {"team": "platform", "app.kubernetes.io/name": "other"}
    objects = render(EVERY_OPTION | {"extraLabels": labels, "podLabels": {"tier": "1"}, "namespaces": ["a"]})
    pod_labels = pod_of(objects)["metadata"]["labels"]
    assert {item["metadata"]["labels"]["team"] for item in [*objects, pod_of(objects)]} == {"platform"}
    assert pod_labels["tier"] == "1"
    for selector in [
        only(objects, "Service")["spec"]["selector"],
        only(objects, "Deployment")["spec"]["selector"]["matchLabels"],
        only(objects, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"],
        only(objects, "NetworkPolicy")["spec"]["podSelector"]["matchLabels"],
    ]:
        assert selector
        assert selector.items() <= pod_labels.items()
    monitored = only(objects, "ServiceMonitor")["spec"]["selector"]["matchLabels"]
    assert monitored.items() <= only(objects, "Service")["metadata"]["labels"].items()


def test_pod_settings_are_passed_on():
    placement = {
        "imagePullSecrets": [{"name": "registry"}],
        "priorityClassName": "monitoring",
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
    }
    image = {"repository": "registry.example/exporter", "digest": "sha256:" + "0" * 64}
    extras = {"extraArgs": ["--burst=7"], "extraEnv": [{"name": "A", "value": "b"}], "maxGroups": 2_000_000}
    objects = render(
        placement | extras | {"image": image, "replicas": 3, "podSecurityContext": {"fsGroup": None}}
    )
    pod, container = pod_of(objects)["spec"], container_of(objects)
    assert placement.items() <= pod.items()
    assert "fsGroup" not in pod["securityContext"]
    assert only(objects, "Deployment")["spec"]["replicas"] == 3
    assert container["image"] == f"{image['repository']}@{image['digest']}"
    assert container["env"] == extras["extraEnv"]
    assert "--max-groups=2000000" in container["args"]
    assert container["args"][-1] == "--burst=7"


@pytest.mark.parametrize(("tls", "scheme"), [(False, "http"), (True, "https")])
def test_probes_and_scrapes_follow_the_web_config(tls, scheme):
    web = {"secret": "web", "key": "web.yml", "extraSecrets": ["certificate"], "tls": tls}
    client = {
        "tlsConfig": {"serverName": "exporter"},
        "basicAuth": {"username": {"name": "scraper", "key": "user"}},
    }
    objects = render({"webConfig": web, "serviceMonitor": {"enabled": True, **client}})
    container = container_of(objects)
    (_, mount), (_, volume) = container["volumeMounts"], pod_of(objects)["spec"]["volumes"]
    assert f"--web.config.file={mount['mountPath']}/web.yml" in container["args"]
    # A subPath would never see a renewed certificate.
    assert "subPath" not in mount
    assert [source["secret"]["name"] for source in volume["projected"]["sources"]] == ["web", "certificate"]
    for probe, path in PROBES.items():
        assert container[probe]["httpGet"] == {"path": path, "port": "metrics", "scheme": scheme.upper()}
    (endpoint,) = only(objects, "ServiceMonitor")["spec"]["endpoints"]
    assert (client | {"scheme": scheme}).items() <= endpoint.items()


@pytest.mark.parametrize(
    ("values", "flags", "scheme"),
    [
        ({}, {"--web.auth=kubernetes"}, "https"),
        pytest.param({"tls": None}, {"--web.auth=kubernetes"}, "https", id="values-of-an-older-release"),
        ({"webAuth": "none"}, {"--web.auth=none"}, "http"),
        ({"webAuth": "none", "tls": {"secret": "mine"}}, {"--web.auth=none"}, "https"),
        ({"tls": {"behindProxy": True}}, {"--web.auth=kubernetes", "--web.behind-tls-proxy"}, "http"),
        pytest.param({"webConfig": {"secret": "web"}}, set(), "http", id="passwords"),
        pytest.param({"webConfig": {"secret": "web", "tls": True}}, set(), "https", id="client-certificates"),
        (
            {"webConfig": {"secret": "web", "tls": True}, "webAuth": "kubernetes"},
            {"--web.auth=kubernetes"},
            "https",
        ),
    ],
)
def test_only_a_value_that_says_so_switches_tokens_or_tls_off(values, flags, scheme):
    objects = render(values | {"serviceMonitor": {"enabled": True}})
    container = container_of(objects)
    (endpoint,) = only(objects, "ServiceMonitor")["spec"]["endpoints"]
    assert {each for each in container["args"] if each.startswith(("--web.auth", "--web.behind"))} == flags
    assert {endpoint["scheme"], *(container[each]["httpGet"]["scheme"].lower() for each in PROBES)} == {
        scheme
    }
    assert ("authorization" in endpoint) == ("--web.auth=kubernetes" in flags)


@pytest.mark.parametrize(
    ("monitor", "timeout"),
    [
        ({}, "20s"),
        ({"interval": "15s"}, "10s"),
        ({"interval": "1s"}, "1s"),
        ({"interval": "1m"}, "20s"),
        ({"interval": "1m", "scrapeTimeout": "60s"}, "60s"),
        ({"interval": None}, None),
    ],
)
def test_the_scrape_timeout_fits_in_the_interval(monitor, timeout):
    spec = only(render({"serviceMonitor": {"enabled": True, **monitor}}), "ServiceMonitor")["spec"]
    assert spec["endpoints"][0].get("scrapeTimeout") == timeout


def test_a_network_policy_without_peers_admits_only_its_own_namespace():
    policy = only(render({"networkPolicy": {"enabled": True}}), "NetworkPolicy")["spec"]
    assert policy["policyTypes"] == ["Ingress"]
    assert policy["ingress"] == [{"ports": [{"port": "metrics"}], "from": [{"podSelector": {}}]}]
    chosen = {"from": [{"namespaceSelector": {}}], "egress": [{"ports": [{"port": 443}]}]}
    policy = only(render({"networkPolicy": {"enabled": True, **chosen}}), "NetworkPolicy")["spec"]
    assert policy["policyTypes"] == ["Ingress", "Egress"]
    assert {"from": policy["ingress"][0]["from"], "egress": policy["egress"]} == chosen


def test_rights_can_be_left_to_the_administrator():
    by_hand = {"rbac": {"create": False}, "serviceAccount": {"create": False, "name": "reader"}}
    assert not [item for item in render(by_hand) if "Role" in item["kind"]]
    objects = render(by_hand | {"webAuth": "none"})
    assert {item["kind"] for item in objects} == {"Deployment", "Service"}
    assert pod_of(objects)["spec"]["serviceAccountName"] == "reader"


def test_a_named_kai_namespace_keeps_deployments_out_of_the_cluster_role():
    objects = render({"kai": {"namespace": "kai"}, "namespaces": ["kai", "007"]})
    assert "deployments" not in json.dumps(reading_role(objects))
    roles = {(role["metadata"]["namespace"], role["metadata"]["name"]) for role in of_kind(objects, "Role")}
    assert sorted(namespace for namespace, _ in roles) == ["007", "kai", "kai"]


@pytest.mark.parametrize(
    ("values", "flags"),
    [
        ({}, {"--pods"}),
        pytest.param({"pods": None}, {"--pods"}, id="values-of-an-older-release"),
        ({"pods": {"enabled": False}}, {"--no-pods"}),
        ({"rbac": {"create": False}}, set()),
        ({"rbac": {"create": False}, "pods": {"enabled": False}}, {"--no-pods"}),
    ],
)
def test_pods_are_insisted_on_only_where_the_chart_grants_them(values, flags):
    objects = render(values)
    assert {"--pods", "--no-pods"} & set(container_of(objects)["args"]) == flags
    assert ('"pods"' in json.dumps(of_kind(objects, "ClusterRole"))) == ("--pods" in flags)


def test_config_maps_and_leases_are_granted_only_by_name():
    rules = reading_role(render({"kueue": {"leaseName": "renamed"}}))["rules"]

    def names(resource):
        return {name for rule in rules if resource in rule["resources"] for name in rule["resourceNames"]}

    assert names("configmaps") == {"kueue-manager-config", "cluster-autoscaler-status"}
    assert names("leases") == {"c1f6bfd2.kueue.x-k8s.io", "renamed"}


def test_accelerators_are_passed_on():
    args = container_of(render({"accelerators": ["example.com/npu", "example.com/slice-*=part"]}))["args"]
    assert {"--accelerator=example.com/npu", "--accelerator=example.com/slice-*=part"} <= set(args)


def test_a_team_label_is_passed_on_with_the_permission_that_it_needs():
    def reads_namespaces(objects):
        return any("namespaces" in rule["resources"] for rule in reading_role(objects)["rules"])

    values = {"teamLabel": "example.com/team", "accountingResources": ["cpu"], "kaiwo": {"enabled": False}}
    objects = render(values)
    flags = {"--team-label=example.com/team", "--accounting-resource=cpu", "--scrape-interval=30s"}
    assert flags <= set(container_of(objects)["args"])
    assert reads_namespaces(objects)


def test_a_renamed_config_map_is_looked_for_only_in_the_namespace_of_kueue():
    role = only(render({"kueue": {"configMapRenamed": True, "namespace": "batch"}}), "Role")
    assert role["metadata"]["namespace"] == "batch"
    assert role["rules"] == [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]
