"""The providers by name."""

from __future__ import annotations

from .._documents import Json
from .base import NodeLabels, Provider
from .gke import options as gke
from .openstack import options as openstack
from .yandex import options as yandex

_SPECS = {"gke": gke, "openstack": openstack, "yandex": yandex}
PROVIDER_OPTIONS: dict[str, Json] = {name: specs.CONNECTION for name, specs in _SPECS.items()}
POOL_OPTIONS: dict[str, Json] = {f"{name}_options": specs.POOL for name, specs in _SPECS.items()}
CLUSTER_OPTIONS: dict[str, Json] = {f"{name}_options": specs.CLUSTER for name, specs in _SPECS.items()}


def load_provider(params: Json, node_labels: NodeLabels) -> Provider | None:
    cluster, options = params["cluster"], params.get(params["provider"]) or {}
    match params["provider"]:
        case "gke":
            from .gke.provider import Gke

            return Gke(cluster, options)
        case "openstack":
            from .openstack.provider import Magnum

            return Magnum(cluster, options, node_labels)
        case "yandex":
            from .yandex.provider import Yandex

            return Yandex(cluster, options)
    return None
