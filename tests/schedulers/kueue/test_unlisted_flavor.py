"""A ClusterQueue's status omits what is held of a flavor that it no longer lists. Kueue counts it."""

import pytest

from tests.support.kueue import GPU, kueue_object, resource_group
from tests.support.manifests import check, job
from tests.support.waiting import running, team


@pytest.mark.parametrize(("held", "outcome"), [(4, "fits_now"), (6, "waits")])
def test_the_cohort_lacks_what_is_held_of_a_flavor_that_a_queue_has_dropped(tmp_path, held, outcome):
    moved, local = team("b", 0, cohortName="c", resourceGroups=[resource_group(h100={GPU: 8})])
    moved["status"]["flavorsReservation"] = [{"name": "h100", "resources": [{"name": GPU, "total": 0}]}]
    state = [*team("a", 8, cohortName="c"), moved, local, kueue_object("Cohort", "c", {})]
    _, [answer], _ = check(tmp_path, [*state, running("old", "b", held)], job(4))
    assert answer["outcome"] == outcome
