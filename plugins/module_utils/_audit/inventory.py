"""What each GPU node has, and who uses it. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from .._diagnosis.facts import OPERATOR_DRIVER, UPGRADE_STATE, runs, sharing_clients
from .._documents import Json
from .._kube.client import name_of
from .._kube.layout import profiles_in_place
from .._kube.nodes import GKE_MANAGED_DRIVER, Node
from .._kube.pods import component, held_gpus
from .._providers.model import Pool, pool_name


def describe(node: Node, pool: Pool | None, stack: Sequence[Json], jobs: Sequence[Json]) -> Json:
    labels = node.labels
    used = sum(map(held_gpus, jobs), Counter[str]())
    return {
        "name": node.name,
        "pool": pool_name(node, pool),
        "gpu": (pool and pool.gpu_type) or node.gpu_name or None,
        "count": _cards(node, pool),
        "capacity": {name: count for name, count in node.capacity.items() if count},
        "allocatable": node.allocatable,
        "used": dict(used),
        "free": dict(Counter(node.allocatable) - used),
        "holders": [{"pod": name_of(job), "gpus": dict(held_gpus(job))} for job in sorted(jobs, key=name_of)],
        "driver_version": node.driver_version or None,
        "cuda_version": _cuda_version(node),
        "driver_owner": pool.driver if pool else _owner(node, stack),
        "upgrade_state": labels.get(UPGRADE_STATE),
        "mig": _mig(node, pool),
        "sharing": _sharing(node),
        "taints": list(map(str, node.taints)),
        "cordoned": node.cordoned,
    }


def _cards(node: Node, pool: Pool | None) -> int | None:
    if pool and pool.gpus_per_node:
        return pool.gpus_per_node
    # Under MIG, both the label and the resources count slices.
    if _mig(node, pool):
        return None
    labelled = node.labels.get("nvidia.com/gpu.count", "")
    return int(labelled) if labelled.isdigit() else sum(node.capacity.values()) // sharing_clients(node) or None


def _cuda_version(node: Node) -> str | None:
    parts = (node.labels.get(f"nvidia.com/cuda.runtime.{part}") for part in ("major", "minor"))
    labelled = node.labels.get("nvidia.com/cuda.runtime-version.full") or ".".join(filter(None, parts))
    return labelled or node.device_fact("cudaDriverVersion").removesuffix(".0") or None


def _owner(node: Node, stack: Sequence[Json]) -> str | None:
    if runs(stack, OPERATOR_DRIVER):
        return "operator"
    if GKE_MANAGED_DRIVER not in node.labels and any(component(pod) == "driver" for pod in stack):
        return "daemonset"
    return "managed" if GKE_MANAGED_DRIVER in node.labels or node.capacity else None


def _mig(node: Node, pool: Pool | None) -> str | None:
    labels = node.labels
    asked = labels.get("nvidia.com/mig.config", "").removeprefix("all-disabled").removeprefix("all-")
    on_gke = labels.get("cloud.google.com/gke-gpu-partition-size")
    return ",".join(profiles_in_place(node)) or on_gke or asked or (pool.mig if pool else None)


def _sharing(node: Node) -> Json | None:
    if (clients := sharing_clients(node)) == 1:
        return None
    strategies = map(node.labels.get, ("nvidia.com/gpu.sharing-strategy", "cloud.google.com/gke-gpu-sharing-strategy"))
    return {"strategy": "mps" if "mps" in strategies else "time-sharing", "clients": clients}
