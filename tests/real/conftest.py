import os
from pathlib import Path

import pytest
from support.cluster import Cluster


@pytest.fixture(scope="session")
def cluster():
    if "JAXBUILD_TEST_CLUSTER" not in os.environ:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("needs Slurm, Lmod, Tcl Modules, Bazel and nvcc: scripts/cluster run scripts/test")
    return Cluster(
        Path(os.environ["JAXBUILD_TEST_CLUSTER"]), Path(os.environ["JAXBUILD_TEST_PARTS"])
    )


@pytest.fixture
def project(cluster):
    return cluster.folder()


@pytest.fixture
def user(cluster, project):
    return cluster.user(project)
