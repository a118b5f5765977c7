from types import SimpleNamespace

import pytest

from tests.lab.charts import chart_repository
from tests.lab.cluster import LabCluster
from tests.lab.gke.server import Gke
from tests.tasks import Module


@pytest.fixture(scope="session")
def plain_cluster(tmp_path_factory):
    with LabCluster(tmp_path_factory.mktemp("plain") / "lab") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def gke_like_cluster(tmp_path_factory):
    with LabCluster(tmp_path_factory.mktemp("gke") / "lab", like_gke=True) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def gke_server(tmp_path_factory):
    with Gke(tmp_path_factory.mktemp("cloud")) as server:
        yield server


@pytest.fixture(scope="session")
def charts(tmp_path_factory):
    with chart_repository(tmp_path_factory.mktemp("charts")) as url:
        yield url


@pytest.fixture
def lab(plain_cluster):
    """An empty cluster that enforces baseline Pod Security."""
    plain_cluster.reset()
    return plain_cluster


@pytest.fixture
def kube(lab, charts, tmp_path):
    """The modules, connected to `lab`."""
    access = {"kubeconfig": lab.plane.kubeconfig}
    return SimpleNamespace(
        taint=Module("gpu_node_taint", tmp_path, **access),
        smoke=Module("gpu_smoke_test", tmp_path, **access, wait_timeout=40),
        driver=Module("gpu_driver_install", tmp_path, **access, chart_ref=charts, wait_timeout=40),
    )


def gke_modules(server, scratch, charts=None):
    cluster = server.add_cluster("ml")
    access = {"provider": "gke", "cluster": "ml", "gke": server.options(), "wait_timeout": 40}
    return SimpleNamespace(
        server=server,
        state=cluster,
        cluster=Module("gpu_cluster", scratch, **access),
        pool=Module("gpu_nodepool", scratch, **access, name="gpu"),
        smoke=Module("gpu_smoke_test", scratch, **access),
        driver=Module("gpu_driver_install", scratch, **access, chart_ref=charts),
    )


@pytest.fixture
def cloud(gke_server, tmp_path):
    """The modules, on a GKE cluster `ml` whose Kubernetes API cannot be reached."""
    gke_server.reset()
    return gke_modules(gke_server, tmp_path)


@pytest.fixture
def gke(gke_server, gke_like_cluster, charts, tmp_path):
    """The modules, on a GKE cluster `ml` whose pools' nodes join `gke.lab`."""
    gke_like_cluster.reset()
    gke_server.reset(gke_like_cluster)
    modules = gke_modules(gke_server, tmp_path, charts)
    modules.lab = gke_like_cluster
    yield modules
    gke_server.reset()
