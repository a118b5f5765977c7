"""Every playbook on every provider, small and large. An operation of GKE's stand-in takes 2 s."""

from contextlib import ExitStack

from tests.lab import scenarios
from tests.lab.charts import chart_repository
from tests.lab.programs import ROOT

from .measure import show

# Pools, and nodes in each.
SIZES = ((1, 1), (10, 3))
# What a cluster of each provider needs beside its pools, and what each pool needs.
PROVIDERS = {
    "gke": ({"gpu_cluster": "ml"}, {"gpu_type": "l4"}),
    "openstack": (
        {"gpu_cluster": "cluster1", "gpu_cluster_settings": {"openstack_options": {"template": "kubernetes-v1.33.7"}}},
        {"machine_type": "c3-gpu.c24r96g1"},
    ),
    "yandex": (
        {
            "gpu_cluster": "ml",
            "gpu_cluster_settings": {
                "yandex_options": {
                    "network_id": "enp-network",
                    "zone": "ru-central1-a",
                    "service_account_id": "aje-resources",
                    "public_ip": True,
                }
            },
        },
        {"gpu_type": "t4"},
    ),
    "gdc": (
        {"gpu_cluster": "ml", "gpu_smoke": {"namespace": "project", "registry": "harbor.invalid"}},
        {"gpu_type": "h100", "gpus_per_node": 2},
    ),
    "rafay": (
        {
            "gpu_cluster": "ml",
            "gpu_cluster_settings": {"rafay_options": {"spec_file": str(ROOT / "tests/data/rafay-v3.yml")}},
        },
        {"gpu_type": "l4", "driver": "managed"},
    ),
}
RUNS = {"site": "site.yml", "rerun": "site.yml", "audit": "gpuready.k8s.audit", "teardown": "gpuready.k8s.teardown"}


def providers(bench):
    for name, (settings, pool) in PROVIDERS.items():
        for pools, nodes in SIZES:
            with ExitStack() as stack:
                (folder := bench.folder / f"{name}-{pools}").mkdir()
                access = {
                    key.replace("lab_", "gpu_"): value for key, value in getattr(scenarios, name)(stack, folder).items()
                }
                host = {
                    "gpu_provider": name,
                    "gpu_driver": {"chart_ref": stack.enter_context(chart_repository(folder / "charts"))},
                    "gpu_pools": [{"name": f"pool-{index}", "node_count": nodes, **pool} for index in range(pools)],
                    **access,
                    **settings,
                }
                inventory = bench.inventory({name: host})
                for run, playbook in RUNS.items():
                    show(f"{name}, {pools} pools of {nodes}, {run}", [bench.play(playbook, inventory).seconds])
