"""With --team-label, Alertmanager can route by team with no join."""

import pytest

from kueue_exporter.model.settings import Settings
from tests.alerts.cases import BEGINS, CASES
from tests.alerts.scrapes import clusters
from tests.alerts.story import Story
from tests.support.timed import namespace


@pytest.mark.parametrize(
    "case", [case for case in CASES if "namespace" in case.labels], ids=lambda case: case.alert
)
def test_an_alert_about_a_namespace_has_its_team_and_fires_without_one(case, tmp_path):
    def scrapes(**labels):
        story = case.fault(
            Story(case.fixed + 4, settings=Settings(team_label="owner")), range(BEGINS, case.fixed)
        )
        return story.put(namespace(case.labels["namespace"], **labels)).replica()

    clusters(labelled=scrapes(owner="vision"), bare=scrapes()).assert_fires(
        tmp_path,
        case.firing(cluster="labelled", team="vision"),
        case.firing(cluster="bare"),
        only=f'alertname="{case.alert}"',
    )
