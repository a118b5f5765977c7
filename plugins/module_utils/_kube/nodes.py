"""What a Node object says about its GPUs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from .._catalog import LEGACY_FAMILIES, MODELS, GpuModel, model_of_product
from .._documents import Json, dig
from .._wait import in_parallel
from .client import Kube, labels_of, path, selector_text
from .dra import devices_by_node, slices_query
from .taints import Taint
from .watch import Query, Watches

GKE_POOL = "cloud.google.com/gke-nodepool"
GKE_ACCELERATOR = "cloud.google.com/gke-accelerator"
GKE_MANAGED_DRIVER = "cloud.google.com/gke-gpu-driver-version"
GKE_NO_PLUGIN = "gke-no-default-nvidia-gpu-device-plugin"
GKE_SHARING = "cloud.google.com/gke-gpu-sharing-strategy"
GKE_SANDBOX = "sandbox.gke.io/runtime"
GDC_POOL = "baremetal.cluster.gke.io/node-pool"
GKE_OS = "cloud.google.com/gke-os-distribution"
OPERATOR_PRESENT = "nvidia.com/gpu.present"
OPERATOR_OPT_OUT = "nvidia.com/gpu.deploy.operands"
NFD_PREFIX = "feature.node.kubernetes.io/"
NFD_GPU_LABELS = tuple(f"{NFD_PREFIX}pci-{device}.present" for device in ("10de", "0300_10de", "0302_10de"))
YANDEX_POOL = "yandex.cloud/node-group-id"
# By Magnum's cluster driver: Catalyst's, magnum-capi-helm, magnum-cluster-api and Heat.
MAGNUM_POOL_LABELS = (
    "capi.catalystcloud.nz/node-group",
    "capi.stackhpc.com/node-group",
    "node.cluster.x-k8s.io/nodegroup",
    "magnum.openstack.org/nodegroup",
)
POOL_LABELS = (
    GKE_POOL,
    GDC_POOL,
    YANDEX_POOL,
    *MAGNUM_POOL_LABELS,
    "eks.amazonaws.com/nodegroup",
    "karpenter.sh/nodepool",
    "kubernetes.azure.com/agentpool",
)

_VENDOR_LABELS = (
    GKE_ACCELERATOR,
    "accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-manufacturer",
    "kubernetes.azure.com/accelerator",
)
# EKS and AKS name the GPU only through the instance type.
_INSTANCE_TYPES = {
    r"g3s?\.|standard_nv\d+s_v3$": "m60",
    r"standard_nc\d+r?s_v2$": "p100",
    r"p3(dn)?\.|standard_nc\d+r?s_v3$|standard_nd40rs_v2$": "v100",
    r"g4dn\.|g5g\.|standard_nc\d+as_t4": "t4",
    r"g5\.|standard_nv\d+adm?s_a10": "a10",
    r"gr?6\.": "l4",
    r"g6e\.": "l40s",
    r"p4d\.|standard_nd96asr_v4$": "a100",
    r"p4de\.|standard_n[cd]\d+\w+_a100": "a100-80gb",
    r"p5\.|standard_n[cd]\d+\w+_h100": "h100",
    r"p5en?\.|standard_nd\d+\w+_h200": "h200",
}
_GPU_RESOURCE = re.compile(r"nvidia\.com/(gpu(\.shared|-pod-.+)?|mig-.+)")
_LEAVING = re.compile(r"ToBeDeletedByClusterAutoscaler|karpenter\.sh/disrupt|.*/impending-node-termination")


def gpu_counts(resources: Mapping[str, Any] | None) -> dict[str, int]:
    """The GPU entries of a resource list: whole, shared or MIG."""
    return {name: _count(value) for name, value in (resources or {}).items() if _GPU_RESOURCE.fullmatch(name)}


def _count(quantity: Any) -> int:
    return int(str(quantity).replace("k", "000"))


def seconds_since(timestamp: str) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()


def condition(item: Json, kind: str) -> Json:
    return next((entry for entry in dig(item, "status", "conditions", default=[]) if entry["type"] == kind), {})


@dataclass(frozen=True)
class Node:
    raw: Json
    devices: tuple[Json, ...] = ()  # that DRA offers

    @property
    def name(self) -> str:
        return str(self.raw["metadata"]["name"])

    @property
    def labels(self) -> dict[str, str]:
        return labels_of(self.raw)

    @property
    def annotations(self) -> dict[str, str]:
        return self.raw["metadata"].get("annotations") or {}

    @cached_property
    def taints(self) -> tuple[Taint, ...]:
        return tuple(map(Taint.of, dig(self.raw, "spec", "taints", default=[])))

    @property
    def ready(self) -> bool:
        return condition(self.raw, "Ready").get("status") == "True"

    @property
    def cordoned(self) -> bool:
        return bool(dig(self.raw, "spec", "unschedulable")) or self.leaving

    @property
    def leaving(self) -> bool:
        return "deletionTimestamp" in self.raw["metadata"] or any(_LEAVING.match(taint.key) for taint in self.taints)

    @cached_property
    def allocatable(self) -> dict[str, int]:
        offered = {name: count for name, count in gpu_counts(dig(self.raw, "status", "allocatable")).items() if count}
        return offered or dict(Counter(device["class"] for device in self.devices))

    @cached_property
    def capacity(self) -> dict[str, int]:
        return self.allocatable if self.uses_dra else gpu_counts(dig(self.raw, "status", "capacity"))

    @property
    def uses_dra(self) -> bool:
        """Where a device plugin offers the same cards, that is how they are counted."""
        return bool(self.devices) and self.devices[0]["class"] in self.allocatable

    def device_fact(self, attribute: str) -> str:
        return str(self.devices[0].get(attribute, "")) if self.devices else ""

    @property
    def has_gpu(self) -> bool:
        """Also true before a driver runs, and after the device plugin has died."""
        labels = self.labels
        if labels.get("nvidia.com/gpu.workload.config", "").startswith("vm-"):
            # Its cards are for virtual machines.
            return False
        return (
            bool(self.capacity)
            or any(labels.get(label) == "true" for label in (OPERATOR_PRESENT, *NFD_GPU_LABELS))
            or any(labels.get(label, "").startswith("nvidia") for label in _VENDOR_LABELS)
            or self.model is not None
        )

    @property
    def discovered(self) -> bool:
        """Node Feature Discovery has looked at this node, so it has a GPU label if it has a GPU."""
        return any(label.startswith(NFD_PREFIX) for label in self.labels)

    @cached_property
    def model(self) -> GpuModel | None:
        labels = self.labels
        named = (name.rpartition("-")[2] for name in self.capacity if "NVIDIA_" in name)
        product = labels.get("nvidia.com/gpu.product") or labels.get(GKE_ACCELERATOR) or next(named, None)
        product = product or self.device_fact("productName")
        if product and (model := model_of_product(product)):
            return model
        if product and (family := labels.get("nvidia.com/gpu.family")) in LEGACY_FAMILIES:
            return GpuModel(product, str(family))
        instance_type = labels.get("node.kubernetes.io/instance-type", "").lower()
        # Other clouds have CPU flavors with names like Amazon's.
        if dig(self.raw, "spec", "providerID", default="").startswith(("aws:", "azure:")):
            return next((MODELS[gpu] for form, gpu in _INSTANCE_TYPES.items() if re.match(form, instance_type)), None)
        return None

    @property
    def gpu_name(self) -> str:
        return (
            self.model.name
            if self.model
            else self.labels.get("nvidia.com/gpu.product") or self.device_fact("productName")
        )

    @property
    def driver_version(self) -> str:
        labels = self.labels
        parts = (labels.get(f"nvidia.com/cuda.driver.{part}") for part in ("major", "minor", "rev"))
        labelled = labels.get("nvidia.com/cuda.driver-version.full") or ".".join(filter(None, parts))
        return labelled or self.device_fact("driverVersion")

    @property
    def pool_selector(self) -> dict[str, str]:
        return next(({label: self.labels[label]} for label in POOL_LABELS if label in self.labels), {})

    def info(self, field: str) -> str:
        return str(dig(self.raw, "status", "nodeInfo", field, default=""))


def list_nodes(kube: Kube, selector: Mapping[str, str]) -> list[Node]:
    slices = slices_query(kube)
    devices = devices_by_node(kube.items(slices.path, fields=slices.fields) if slices else ())
    nodes = []
    for item in kube.items(path("nodes"), selector_text(selector)):
        item.get("status", {}).pop("images", None)
        nodes.append(Node(item, devices.get(item["metadata"]["name"], ())))
    return nodes


def patch_nodes(kube: Kube, nodes: Iterable[Node], patch_for: Callable[[Node], Json | None]) -> None:
    in_parallel(lambda node: kube.edit("nodes", node.raw, lambda current: patch_for(Node(current))), nodes)


def watched_nodes(kube: Kube, watches: Watches, selector: Mapping[str, str]) -> list[Node]:
    slices = slices_query(kube)
    devices = devices_by_node(watches.items(slices) if slices else ())
    items = watches.items(Query(path("nodes"), selector_text(selector)))
    return [Node(item, devices.get(item["metadata"]["name"], ())) for item in items]
