"""KueueGpusIdle does not flap."""

from tests.alerts.cases import BEGINS, CASE
from tests.alerts.pod_faults import idle_gpus
from tests.alerts.story import Story


def test_a_failed_query_does_not_resolve_it(tmp_path):
    case = CASE["KueueGpusIdle"]
    story = idle_gpus(Story(case.fixed + 4), range(BEGINS, case.fixed), failing=[case.fires + 2])
    story.assert_fires(tmp_path, case.firing())


def test_only_a_wait_that_lasts_alerts(tmp_path):
    story = idle_gpus(idle_gpus(Story(34), range(3, 12)), range(15, 30))
    story.assert_fires(tmp_path, CASE["KueueGpusIdle"].firing(range(25, 30)))
