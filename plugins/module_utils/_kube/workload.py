"""What a pod needs to get a GPU on given nodes. The smoke test builds on this, and users get it as a snippet."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .._documents import Json, without_nulls
from .dra import CLASSES
from .nodes import GKE_ACCELERATOR, GKE_NO_PLUGIN, GKE_SANDBOX, GKE_SHARING
from .taints import Taint, tolerating

# Only Google Distributed Cloud names its resources after the model.
_GDC_RESOURCE = re.compile(r"nvidia\.com/(gpu-pod-|mig-.*-NVIDIA_)")


@dataclass(frozen=True)
class Seat:
    """Where a pod runs: on one node, or on whichever node of a pool."""

    labels: Mapping[str, str]
    taints: Sequence[Taint]
    resources: Sequence[str]  # one container each
    runtime_class: str | None = None
    node: str | None = None
    node_selector: Mapping[str, str] | None = None
    other_than: Sequence[str] = ()  # nodes
    despite_cordon: bool = False
    template_prefix: str = "one"

    def template(self, device_class: str) -> str:
        """The name of the ResourceClaimTemplate for one device of a DRA class."""
        return f"{self.template_prefix}-{device_class.partition('.')[0]}"

    @property
    def has_gke_plugin(self) -> bool:
        return GKE_ACCELERATOR in self.labels and self.labels.get(GKE_NO_PLUGIN) != "true"


def gpu_pod_spec(seat: Seat) -> Json:
    cordon = [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}] if seat.despite_cordon else []
    claims = [
        {"name": f"gpu-{index}", "resourceClaimTemplateName": seat.template(resource)}
        for index, resource in enumerate(seat.resources)
        if resource in CLASSES.values()
    ]
    spec = {
        "resourceClaims": claims or None,
        "nodeSelector": dict(seat.node_selector or {}) or None,
        "tolerations": tolerating(seat.taints, cordon) or None,
        "runtimeClassName": "gvisor" if seat.labels.get(GKE_SANDBOX) == "gvisor" else seat.runtime_class,
        "hostIPC": seat.labels.get(GKE_SHARING) == "mps" or None,
        "containers": [_container(index, resource, seat) for index, resource in enumerate(seat.resources)],
    }
    return without_nulls(spec)


def _container(index: int, resource: str, seat: Seat) -> Json:
    container: Json = {"name": f"gpu-{index}", "resources": {"requests": {resource: 1}, "limits": {resource: 1}}}
    if resource in CLASSES.values():
        container["resources"] = {"claims": [{"name": container["name"]}]}
    if seat.has_gke_plugin:
        # GKE's plugin mounts the driver, but leaves it to the image to find it.
        container["env"] = [{"name": "LD_LIBRARY_PATH", "value": "/usr/local/nvidia/lib64:/usr/local/cuda/lib64"}]
    if _GDC_RESOURCE.match(resource):
        container["securityContext"] = {"seLinuxOptions": {"type": "unconfined_t"}}
    return container
