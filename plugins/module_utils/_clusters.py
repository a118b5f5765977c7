"""The life cycle of a cluster, for every provider."""

from __future__ import annotations

from dataclasses import replace

from ._connection import Connection
from ._consent import guard_nodes
from ._converge import converge
from ._documents import Json
from ._errors import GpuReadyError, raise_errors
from ._findings import Finding
from ._providers.model import ClusterDesign, Effect
from ._run import Run


def manage_cluster(params: Json, connection: Connection, run: Run) -> None:
    cloud = connection.required_cloud("manage clusters")

    def observe() -> ClusterDesign:
        design = cloud.design_cluster(params)
        run.result["cluster_info"] = design.current
        if design.steps and design.wanted is None and not (params["allow_disruption"] or run.changed):
            raise_errors(guard_nodes(connection, f"deleting cluster {params['cluster']}", None))
        rolling = [change for step in design.steps if step.effect is Effect.ROLLS for change in step.changes]
        if rolling and not params["allow_disruption"]:
            raise GpuReadyError(
                Finding("needs_consent", f"changing {', '.join(rolling)} can restart the cluster's nodes")
            )
        # An old cluster's health is for the later stages to explain; waiting here would only hide it.
        return replace(design, busy=True) if run.changed and not design.healthy else design

    design = converge(cloud, None, observe, params, run)
    if design.steps:
        run.result["cluster_info"] = design.wanted
