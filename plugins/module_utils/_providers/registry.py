"""The providers by name."""

from __future__ import annotations

from .._documents import Json
from .base import Provider
from .gke import options as gke

PROVIDER_OPTIONS: dict[str, Json] = {"gke": gke.CONNECTION}
POOL_OPTIONS: dict[str, Json] = {"gke_options": gke.POOL}
CLUSTER_OPTIONS: dict[str, Json] = {"gke_options": gke.CLUSTER}


def load_provider(params: Json) -> Provider | None:
    if params["provider"] == "gke":
        from .gke.provider import Gke

        return Gke(params["cluster"], params["gke"] or {})
    return None
