"""The life cycle of a cluster, for every provider."""

from __future__ import annotations

from dataclasses import replace

from ._connection import Connection
from ._consent import guard_nodes
from ._converge import converge
from ._documents import Json
from ._errors import raise_errors
from ._providers.model import ClusterDesign
from ._run import Run


def manage_cluster(params: Json, connection: Connection, run: Run) -> None:
    cloud = connection.required_cloud("manage clusters")

    def observe() -> ClusterDesign:
        design = cloud.design_cluster(params)
        run.result["cluster_info"] = design.current
        if design.steps and design.wanted is None and not (params["allow_disruption"] or run.changed):
            raise_errors(guard_nodes(connection, f"deleting cluster {params['cluster']}", None))
        # An old cluster's health is for the later stages to explain; waiting here would only hide it.
        return replace(design, busy=True) if run.changed and not design.healthy else design

    design = converge(cloud, None, observe, params, run)
    if design.steps:
        run.result["cluster_info"] = design.wanted
