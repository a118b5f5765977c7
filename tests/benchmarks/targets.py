"""The work that has a target, each beside what it is measured against."""

import sys
import time
from contextlib import ExitStack
from pathlib import Path

from tests.lab.charts import chart_repository
from tests.lab.cluster import LabCluster
from tests.lab.gke.server import Gke
from tests.lab.programs import program, until
from tests.tasks import Module

from .fleets import WORKING, machines, still_cluster
from .measure import show

FLOOR = (sys.executable, Path(__file__).parent / "floor.py")
# A real pool takes minutes, which would hide everything else.
CLOUD_WAIT_SECONDS = 60


def _site(bench, nodes, rounds, target):
    with LabCluster(bench.folder / "lab") as lab, chart_repository(bench.folder / "charts") as charts:
        ours = {
            "gpu_provider": "kubernetes",
            "gpu_driver": {"chart_ref": charts},
            "gpu_taints": {"taints": ["nvidia.com/gpu=present:NoSchedule"]},
        }
        plays = {"site.yml": ours, "peer_site": {"charts": charts, "nodes": nodes}}
        times = {(name, run): [] for name in plays for run in ("first run", "rerun")}
        for _round in bench.rounds(rounds):
            for (name, run), seconds in times.items():
                if run == "first run":
                    lab.reset()
                    lab.kubelets.add(*machines(nodes))
                seconds.append(bench.play(name, kubeconfig=lab.plane.kubeconfig, **plays[name]).seconds)
    for run in ("first run", "rerun"):
        show(
            f"`site.yml`, {nodes} node{'s' * (nodes > 1)}, {run}; kubernetes.core",
            times["site.yml", run],
            times["peer_site", run],
            at_least=target,
        )


def site_1(bench):
    _site(bench, 1, 5, 3)


def site_100(bench):
    _site(bench, 100, 2, 25)


def taint(bench):
    with still_cluster(bench.folder / "lab", 1000) as plane:
        access = {"kubeconfig": plane.kubeconfig}
        kubectl = (program("kubectl"), "taint", "nodes", "--overwrite", "--selector=nvidia.com/gpu.present=true")
        ways = {
            "ours": lambda: (
                bench.play("taint", taint="bench:NoSchedule", **access).seconds - bench.play("empty").seconds
            ),
            "kubectl": lambda: bench.run(*kubectl, "bench:NoSchedule", **access).seconds,
            "floor": lambda: bench.run(*FLOOR, plane.kubeconfig, "taint", "bench").seconds,
        }
        changed, unchanged = ({name: [] for name in ways} for _kind in range(2))
        for _round in bench.rounds(5):
            for name, way in ways.items():
                changed[name].append(way())
                assert all(node["spec"]["taints"] for node in plane.api.list("nodes"))
                unchanged[name].append(way())
                bench.run(*kubectl, "bench-", **access)
    show("Taint 1,000 nodes, net of Ansible's start; `kubectl`", changed["ours"], changed["kubectl"], at_least=1)
    show("The same; the floor", changed["ours"], changed["floor"], at_most=1.25)
    show("The same when nothing changes; `kubectl`", unchanged["ours"], unchanged["kubectl"], at_least=3)


def smoke(bench, nodes=1000):
    with LabCluster(bench.folder / "lab") as lab:
        lab.kubelets.add(*machines(nodes, **WORKING))
        lab.run_device_plugin()
        ours, floor, requests = [], [], []
        for _round in bench.rounds(5):
            before = len(lab.plane.requests())
            ours.append(bench.play("smoke", kubeconfig=lab.plane.kubeconfig).seconds)
            requests.append(len(lab.plane.requests()) - before - 3 * nodes)
            floor.append(bench.run(*FLOOR, lab.plane.kubeconfig, "smoke").seconds)
    show("Smoke test, 1,000 nodes; the floor", ours, floor, at_most=1.25)
    show("Its requests beyond three a node", requests, unit="")


def info(bench):
    with (
        still_cluster(bench.folder / "small", 500, with_pods=True) as small,
        still_cluster(bench.folder / "large", 5000, with_pods=True) as large,
    ):
        sizes = {500: small, 5000: large}
        rounds = [
            [bench.play("info", kubeconfig=plane.kubeconfig, nodes=size) for size, plane in sizes.items()]
            for _round in bench.rounds(3)
        ]
    tenth, whole = zip(*rounds, strict=True)
    show(
        "`gpu_info`, 5,000 nodes and 50,000 pods; a tenth of that",
        [cost.seconds for cost in whole],
        [cost.seconds for cost in tenth],
        at_most=12,
    )
    show("Its memory", [cost.megabytes for cost in whole], at_most=300, unit=" MB")


def latency(bench):
    with LabCluster(bench.folder / "lab") as lab, chart_repository(bench.folder / "charts") as charts:
        driver = Module("gpu_driver_install", bench.folder, kubeconfig=lab.plane.kubeconfig, chart_ref=charts)
        lab.kubelets.add(*(fleet := machines(100)))
        driver()
        delays = []
        for _round in bench.rounds(5):
            last = fleet[-1].name
            lab.kubelets.change(last, stalls={"nvidia-driver-ctr"})
            until(lambda last=last: not lab.gpus(last), "the node to lose its GPUs")
            task = driver.start()
            time.sleep(3)
            # This counts the simulated node's own time too.
            started = time.perf_counter()
            lab.kubelets.change(last, stalls=set())
            assert len(task.result()["nodes"]) == len(fleet)
            delays.append(time.perf_counter() - started)
    show("From the last of 100 nodes being ready to the task's return", delays, at_most=1)


def clusters(bench):
    with ExitStack() as stack:
        folders = [bench.folder / f"cluster-{index}" for index in range(20)]
        labs = {
            stack.enter_context(LabCluster(each, like_gke=True)): stack.enter_context(Gke(each)) for each in folders
        }
        times = {1: [], 20: []}
        for _round in bench.rounds(2):
            for count, seconds in times.items():
                hosts = {
                    f"c{index}": _fresh_cluster(lab, gke) for index, (lab, gke) in enumerate(list(labs.items())[:count])
                }
                seconds.append(bench.play("site.yml", bench.inventory(hosts), "--forks=20").seconds)
    show(f"20 clusters whose new pool takes {CLOUD_WAIT_SECONDS} s; one cluster", times[20], times[1], at_most=2)


def _fresh_cluster(lab, gke):
    lab.reset()
    gke.reset(lab)
    gke.add_cluster("ml")
    gke.operation_seconds = CLOUD_WAIT_SECONDS
    pools = [{"name": "gpu", "gpu_type": "l4"}]
    return {"gpu_provider": "gke", "gpu_cluster": "ml", "gpu_gke": gke.options(), "gpu_pools": pools}
