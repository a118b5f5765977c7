"""The options of `gpu_driver_install`, checked."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._documents import Json
from .._findings import Finding, invalid
from .._kube.labels import parse_namespace, parse_selector
from .._kube.taints import Taint, parse_taints
from .._pools.spec import parse_driver_version


@dataclass(frozen=True)
class Request:
    method: str
    selector: dict[str, str]
    pool_names: frozenset[str]  # empty: every pool
    taints: tuple[Taint, ...]  # that the nodes will get later
    driver_version: str | None
    host_driver: bool | None
    namespace: str | None
    chart_ref: str | None
    chart_version: str | None
    values: Json
    allow_disruption: bool


def parse_request(params: Json, problems: list[Finding]) -> Request:
    if re.search(r"://[^/]*@", params["chart_ref"] or ""):
        fix = "Use an oci:// reference after `helm registry login`, or download the chart and give its path."
        problems.append(invalid("chart_ref holds a login, which Helm's command line would show", fix))
    listed = [] if params["other_pools"] else params["pools"]
    return Request(
        method=params["method"],
        selector=parse_selector(params["node_selector"], problems),
        pool_names=frozenset(str(pool.get("name", "")).strip().lower() for pool in listed or []),
        taints=parse_taints(params["tolerate"], problems).add,
        driver_version=parse_driver_version(params["driver_version"], problems),
        host_driver=params["host_driver"],
        namespace=parse_namespace(params["namespace"], problems),
        chart_ref=params["chart_ref"],
        chart_version=params["chart_version"] and "v" + params["chart_version"].lower().removeprefix("v"),
        values=params["values"] or {},
        allow_disruption=params["allow_disruption"],
    )
