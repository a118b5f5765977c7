"""The life cycle of a cluster, for every provider."""

from __future__ import annotations

from contextlib import suppress

from ._connection import Connection
from ._consent import guard_nodes
from ._documents import Json
from ._errors import GpuReadyError, raise_errors
from ._findings import Finding
from ._providers.base import Overtaken
from ._run import Run
from ._wait import Deadline, attempts


def manage_cluster(params: Json, connection: Connection, run: Run) -> None:
    cloud, deadline = connection.required_cloud("manage clusters"), Deadline(params["wait_timeout"])
    sent = []
    for _attempt in attempts(deadline):
        if params["wait"] and not run.check_mode:
            cloud.settle(None, deadline, run.progress)
        design = cloud.design_cluster(params)
        run.result["cluster_info"] = design.current
        if not design.steps:
            return
        step = design.steps[0]
        if step.changes in sent:
            raise GpuReadyError(
                Finding("change_not_kept", f"the cloud accepted {step.changes[0]}, but does not show it")
            )
        if design.wanted is None and not params["allow_disruption"]:
            raise_errors(guard_nodes(connection, f"deleting cluster {params['cluster']}", {}))
        leaves_early = not params["wait"] and len(design.steps) == 1
        if run.proceed(design.current or {}, design.wanted or {}):
            with suppress(Overtaken):
                cloud.apply(step, deadline, run.progress, wait=not leaves_early)
                sent.append(step.changes)
        if run.check_mode or leaves_early:
            run.result["cluster_info"] = design.wanted
            return
    raise GpuReadyError(Finding("timed_out", f"cluster {params['cluster']} has not settled after {deadline.seconds} s"))
