"""The labs behind the demo and Molecule's scenarios. None has working GPUs to begin with."""

import json
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .charts import chart_repository
from .cluster import LabCluster
from .gdc import Gdc
from .gke.server import Gke
from .machine import Machine
from .openstack.cloud import OpenStack
from .rafay import Rafay
from .real_clusters import kind, kubelet
from .yandex import Yandex


def gke(stack, folder):
    cloud = stack.enter_context(Gke(folder))
    cloud.reset(stack.enter_context(LabCluster(folder / "gke", like_gke=True)))
    cloud.add_cluster("ml")
    cloud.operation_seconds = 2.0
    return {"lab_gke": cloud.options(service_account_file=str(cloud.key_file))}


def default(stack, folder):
    plain = stack.enter_context(LabCluster(folder / "plain"))
    dedicated = [{"key": "dedicated", "value": "ml", "effect": "NoSchedule"}]
    card = "Tesla-V100-SXM2-32GB"
    plain.kubelets.add(Machine("cpu-1"), Machine("gpu-1", 4, card), Machine("gpu-2", 4, card, taints=dedicated))
    return {"lab_kubeconfig": plain.plane.kubeconfig, **gke(stack, folder)}


def openstack(stack, folder):
    cloud = stack.enter_context(OpenStack(folder / "openstack"))
    cloud.reset(stack.enter_context(LabCluster(folder / "plain")), like_catalyst=True)
    cloud.cluster_name = "cluster1"
    return {"lab_openstack": {"cloud": cloud.login(), "catalyst": True}}


def yandex(stack, folder):
    cloud = stack.enter_context(Yandex(folder))
    cloud.reset(stack.enter_context(LabCluster(folder / "plain")))
    return {"lab_yandex": cloud.options(service_account_file=str(cloud.key_file))}


def gdc(stack, folder):
    lab = stack.enter_context(LabCluster(folder / "plain"))
    return {"lab_gdc": Gdc(lab).options(), "lab_kubeconfig": lab.plane.kubeconfig}


def rafay(stack, folder):
    cloud = stack.enter_context(Rafay())
    cloud.reset(stack.enter_context(LabCluster(folder / "gke", like_gke=True)))
    return {"lab_rafay": cloud.options()}


@contextmanager
def scenario_lab(name):
    """Yields its folder. `lab.json` there holds the variables that the scenario's inventory refers to."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpuready-lab-")))
        variables = {"lab_charts": stack.enter_context(chart_repository(folder / "charts"))}
        builders = (default, gke, openstack, yandex, gdc, rafay, kind, kubelet)
        variables |= {build.__name__: build for build in builders}[name](stack, folder)
        (folder / "lab.json").write_text(json.dumps(variables))
        yield folder
