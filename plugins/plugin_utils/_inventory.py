"""The `gpu_*` variables of an inventory host: the module options that they stand for, and their mistakes."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping
from typing import Any

from ..module_utils._connection import CONNECTION_OPTIONS
from ..module_utils._documents import Json
from ..module_utils._kube.access import CLUSTER_OPTIONS

CONNECTION_VARIABLES = tuple(f"gpu_{option}" for option in CONNECTION_OPTIONS)
_DICTS = ("gpu_driver", "gpu_taints", "gpu_smoke", "gpu_cluster_settings")
VARIABLES = (*CONNECTION_VARIABLES, *_DICTS, "gpu_pools", "gpu_allow_disruption", "gpu_teardown_cluster")


def connection_options(values: Mapping[str, Any], default_provider: str | None = None) -> Json:
    given = {option: values.get(f"gpu_{option}") for option in CONNECTION_OPTIONS}
    given["provider"] = given["provider"] or default_provider
    return {option: value for option, value in given.items() if value not in (None, "")}


def _provider(options: Json) -> str:
    return str(options.get("provider", "")).strip().lower()


def _is_ambient(options: Json) -> bool:
    return _provider(options) == "kubernetes" and not any(options.get(name) for name in CLUSTER_OPTIONS)


def problems(
    host: str, hosts: Mapping[str, Mapping[str, Any]], names: list[str], default_provider: str | None
) -> Iterator[str]:
    values, options = hosts[host], connection_options(hosts[host], default_provider)
    if not _provider(options):
        choices = ", ".join(CONNECTION_OPTIONS["provider"]["choices"])
        yield (
            f"gpu_provider is not set, so nothing was touched. Set it to one of: {choices}. Put each cluster in the "
            "inventory group gpu_clusters, or pass one cluster's variables with -e @vars.yml."
        )
    for name in names:
        if name not in VARIABLES and (close := difflib.get_close_matches(name, VARIABLES, n=1, cutoff=0.9)):
            yield f"{name} is not a variable of this collection. Did you mean {close[0]}?"
    if _is_ambient(options):
        ambient = [other for other in hosts if _is_ambient(connection_options(hosts[other], default_provider))]
        if len(ambient) > 1:
            yield f"{', '.join(ambient)} would all use the current context. Give each a gpu_kubeconfig or gpu_context."
    for name in _DICTS:
        if not isinstance(values.get(name) or {}, Mapping):
            yield f"{name} must be a dict of options."
    pools = values.get("gpu_pools") or []
    if not isinstance(pools, list) or not all(isinstance(pool, Mapping) for pool in pools):
        yield "gpu_pools must be a list, with a dict of gpu_nodepool's options for each pool."
        return
    pool_names = [str(pool.get("name")).strip().lower() for pool in pools]
    for name in sorted({name for name in pool_names if pool_names.count(name) > 1}):
        yield f"gpu_pools has two pools named {name}."
    if (
        (doomed := str(values.get("gpu_teardown_cluster") or "").strip())
        and doomed != values.get("gpu_cluster")
        and len(hosts) == 1
    ):
        yield f"gpu_teardown_cluster is {doomed}, but the cluster is {values.get('gpu_cluster') or 'not named'}."
