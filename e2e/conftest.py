import itertools
import os
from pathlib import Path

import pytest

from e2e.control_plane import ControlPlane
from e2e.team import Team
from tests.support.daemon import Daemon

_NUMBERS = itertools.count(1)
# The servers are thrown away, so they may trade safety and memory for speed.
os.environ |= {"ETCD_UNSAFE_NO_FSYNC": "true", "GOGC": "400"}


@pytest.fixture(scope="session")
def kueue_build():
    """The controller, and its config/components."""
    binary = Path(os.environ.get("KUEUE", "")).absolute()
    if not (binary.is_file() and os.access(binary, os.X_OK)):
        pytest.exit("KUEUE must be the path of Kueue's controller: make e2e KUEUE=../kueue/bin/manager", 2)
    components = Path(os.environ.get("KUEUE_COMPONENTS") or binary.parent.parent / "config/components")
    if not (components / "crd/bases").is_dir():
        pytest.exit(
            f"{components} has no crd/bases. Set KUEUE_COMPONENTS to that Kueue's config/components", 2
        )
    return binary, components


@pytest.fixture(scope="session")
def plane(tmp_path_factory, kueue_build):
    with ControlPlane(tmp_path_factory.mktemp("plane"), *kueue_build).running() as running:
        urgent = {"kind": "WorkloadPriorityClass", "metadata": {"name": "urgent"}, "value": 1000}
        running.cluster.create(urgent | {"apiVersion": running.api_version("WorkloadPriorityClass")})
        yield running


@pytest.fixture(scope="session")
def exporter(plane):
    with Daemon(plane.folder, "serve", f"--kubeconfig={plane.cluster.kubeconfig}") as daemon:
        yield daemon


@pytest.fixture
def team(plane, exporter):
    return Team(plane, exporter, f"team-{next(_NUMBERS)}")


@pytest.fixture
def neighbour(plane, exporter):
    return Team(plane, exporter, f"team-{next(_NUMBERS)}")


@pytest.fixture
def new_kueue(plane):
    if plane.is_v1beta1:
        pytest.skip("this Kueue does not have the feature")
