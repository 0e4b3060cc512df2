"""The chart carries alerts/ and grafana/ unchanged, but for what the values ask."""

import json
import shutil
import subprocess
import tarfile

import pytest
import yaml

from tests.alerts import rule_files
from tests.alerts.cases import CASE
from tests.alerts.rule_files import PAGE, with_page_and_runbook
from tests.support.chart import CHART, EVERY_OPTION, helm, named, of_kind, only, refusal, render
from tests.support.programs import ROOT, program

RULES_ON = {"prometheusRule": {"enabled": True}, "rulesConfigMap": {"enabled": True}}
GROUPS = rule_files.groups()


def rules_of(groups):
    return [rule for group in groups for rule in group["rules"]]


def names(groups):
    return {rule["alert"] for rule in rules_of(groups)}


@pytest.fixture
def rendered(tmp_path):
    """The groups for some values, the same in both objects and accepted by promtool."""

    def groups(**values):
        objects = render(RULES_ON | values)
        (text,) = named(objects, "ConfigMap", "kueue-exporter-rules")["data"].values()
        assert yaml.safe_load(text) == only(objects, "PrometheusRule")["spec"]
        (tmp_path / "rules.yaml").write_text(text)
        subprocess.run([program("promtool"), "check", "rules", tmp_path / "rules.yaml"], check=True)
        return yaml.safe_load(text)["groups"]

    return groups


def test_the_rules_are_those_of_the_files(rendered):
    assert rendered() == GROUPS
    assert "KueueQueueBlocked" in names(GROUPS)


def test_alerts_are_disabled_one_by_one(rendered):
    off = {"KueueWorkloadsWaitingLong", "KueueExporterSourceDown"}
    groups = rendered(alerts={"overrides": {name: {"enabled": False} for name in off}})
    assert rules_of(groups) == [rule for rule in rules_of(GROUPS) if rule["alert"] not in off]


@pytest.mark.parametrize(
    ("product", "gone"), [("kaiwo", "KaiwoQueueConfigFailed"), ("kai", "KaiWebhookBroken")]
)
def test_a_product_that_is_off_takes_its_rules_with_it(rendered, product, gone):
    groups = rendered(**{product: {"enabled": False}}, alerts={"overrides": {gone: {"duration": "1m"}}})
    assert gone not in names(groups)
    assert groups == [group for group in GROUPS if gone not in names([group])]


def test_every_alert_takes_another_duration(rendered):
    groups = rendered(alerts={"overrides": {name: {"duration": "2w1d3h09m7s"} for name in names(GROUPS)}})
    for changed, original in zip(rules_of(groups), rules_of(GROUPS), strict=True):
        if "for" in original:
            assert changed == original | {"for": "2w1d3h09m7s"}
        else:
            assert changed == original | {"expr": changed["expr"]}
            assert changed["expr"].count(" 1307347 # duration") == original["expr"].count("# duration") > 0


def test_a_changed_duration_decides_when_the_alert_fires_and_it_links_to_the_page(rendered, tmp_path):
    case = CASE["KueueWorkloadsNeedAction"]
    overrides = {case.alert: {"duration": "8m"}}
    rendered(alerts={"pageUrl": "https://ops.example/$1/", "overrides": overrides})
    description = f"{case.whole_description().replace('5m 0s', '8m 0s')} https://ops.example/$1{case.page}"
    expected = case.firing(range(case.fires + 3, case.fixed), description)
    runbooks = "https://ops.example/$1/runbooks"
    case.scrapes.assert_fires(tmp_path, expected, rules=[tmp_path / "rules.yaml"], runbooks=runbooks)


def test_the_pages_address_reaches_every_alert_and_must_be_one_that_a_path_can_follow(rendered):
    assert rules_of(rendered(alerts={"pageUrl": PAGE})) == list(map(with_page_and_runbook, rules_of(GROUPS)))
    for mistaken in ("queues.example.com", f"{PAGE}/?namespace=ml"):
        assert "pageUrl" in refusal(RULES_ON | {"alerts": {"pageUrl": mistaken}})


def test_labels_and_runbook_links_are_changed(rendered):
    own = {"severity": "warning", "team": "batch"}
    overrides = {"KueueQueueBlocked": {"labels": own}}
    groups = rendered(
        alerts={"labels": {"team": "ops"}, "runbookUrl": "https://wiki.example/$1/", "overrides": overrides}
    )
    for changed, original in zip(rules_of(groups), rules_of(GROUPS), strict=True):
        name = original["alert"]
        assert changed["labels"] == original["labels"] | (own if name in overrides else {"team": "ops"})
        assert changed["annotations"]["runbook_url"] == f"https://wiki.example/$1/{name}.md"


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"KueueQueueBloked": {"enabled": False}}, "there is no alert KueueQueueBloked"),
        ({"KueueQueueBlocked": {"for": "5m"}}, "'for'"),
        ({"KueueQueueBlocked": {"duration": "5 minutes"}}, "duration"),
        ({"KueueQueueBlocked": {"duration": 300}}, "duration"),
        ({"KueueQueueBlocked": {"labels": {"my-team": "a"}}}, "my-team"),
    ],
)
def test_a_mistaken_override_is_refused(overrides, cause):
    assert cause in refusal(RULES_ON | {"alerts": {"overrides": overrides}})


def test_each_dashboard_has_a_config_map_for_the_sidecar():
    objects = render({"dashboards": {"enabled": True, "namespace": "grafana"}})
    maps = [one for one in of_kind(objects, "ConfigMap") if one["metadata"]["namespace"] == "grafana"]
    files = {f"kueue-exporter-{path.name}": path.read_text() for path in ROOT.glob("grafana/*.json")}
    assert files
    assert {name: text for one in maps for name, text in one["data"].items()} == files
    for one in maps:
        assert one["metadata"]["namespace"] == "grafana"
        assert one["metadata"]["labels"]["grafana_dashboard"] == "1"
        # `kubectl apply` keeps a copy in an annotation, which holds 256 KiB.
        assert len(json.dumps(one)) < 256 * 1024


def test_the_packaged_chart_renders_the_same_without_the_repository(tmp_path):
    assert helm("package", CHART, f"--destination={tmp_path}").returncode == 0
    (package,) = tmp_path.glob("*.tgz")
    # The chart's own certificate differs each time.
    values = EVERY_OPTION | {"tls": {"secret": "mine"}}
    assert render(values, chart=package) == render(values)
    with tarfile.open(package) as archive:
        assert all(member.isfile() for member in archive)
        assert not [name for name in archive.getnames() if "generator" in name or "/tests/" in name]


@pytest.mark.parametrize("option", ["prometheusRule", "dashboards"])
def test_a_chart_that_has_lost_its_links_says_so(tmp_path, option):
    shutil.copytree(CHART, tmp_path / "chart", ignore=shutil.ignore_patterns("alerts", "grafana"))
    assert "symbolic link" in refusal({option: {"enabled": True}}, tmp_path / "chart")
