"""The life cycle of a node pool, for every provider: observe, plan, make one write, and look again."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from .._connection import Connection
from .._consent import guard_nodes
from .._documents import Json
from .._errors import GpuReadyError, raise_errors
from .._findings import Finding, errors
from .._providers.base import ClusterMissing, Overtaken, Provider
from .._providers.model import Effect, Pool, PoolSpec
from .._run import Run
from .._wait import Deadline, attempts
from .plan import PoolPlan
from .spec import parse_pool

# A cloud may show the old state for a moment after it says that an operation is done.
_READ_BACK_TRIES = 8


def manage_pool(params: Json, connection: Connection, run: Run) -> None:
    cloud = connection.required_cloud("manage node pools")
    spec, deadline = parse_pool(params, run.findings), Deadline(params["wait_timeout"])
    run.result = {"pool": None, "created": False, "pending": False}
    sent: list[tuple[str, ...]] = []
    stale_reads = 0
    for _attempt in attempts(deadline):
        if params["wait"] and not run.check_mode:
            cloud.settle(spec.name, deadline, run.progress)
        plan = _checked_plan(params, spec, cloud, connection, run)
        _report(run, plan.current, spec)
        run.result["pending"] = bool(plan.steps or (plan.current and plan.current.status == "busy"))
        if plan.current and plan.current.status == "busy" and params["wait"] and not run.check_mode:
            run.progress(f"pool {spec.name} is busy")
            continue
        if not plan.steps:
            return _refuse_broken(plan.current)
        if plan.steps[0].changes in sent:
            if (stale_reads := stale_reads + 1) == _READ_BACK_TRIES:
                evidence = (
                    f"the cloud accepted {', '.join(plan.steps[0].changes)}, but pool {spec.name} does not show it"
                )
                raise GpuReadyError(Finding("change_not_kept", evidence))
            continue

        run.result["created"] |= plan.creates
        if not run.proceed(*plan.diff(spec.native)):
            return _report(run, plan.wanted, spec)
        # A replacement runs as planned: once the old pool is gone, its settings cannot be read again.
        batch = plan.steps if plan.changes(Effect.REPLACES) else plan.steps[:1]
        leaves_early = not params["wait"] and len(batch) == len(plan.steps)
        with suppress(Overtaken):
            for step in batch:
                if step.effect is Effect.REPLACES:
                    with suppress(Overtaken):
                        cloud.apply(step, deadline, run.progress, wait=True)
                else:
                    cloud.apply(step, deadline, run.progress, wait=not leaves_early)
            if leaves_early:
                return _report(run, plan.wanted and replace(plan.wanted, status="busy"), spec)
            sent.append(batch[0].changes)
    raise GpuReadyError(Finding("timed_out", f"pool {spec.name} has not settled after {deadline.seconds} s"))


def _checked_plan(params: Json, spec: PoolSpec, cloud: Provider, connection: Connection, run: Run) -> PoolPlan:
    absent = params["state"] == "absent"
    try:
        current = cloud.read_pool(spec.name)
    except ClusterMissing as missing:
        if not absent:
            raise
        run.findings += [replace(finding, severity="warning") for finding in missing.findings]
        current = None
    if absent:
        plan = PoolPlan(current, None, (cloud.pool_deletion(spec.name),) if current else ())
    else:
        design = cloud.design_pool(spec, current)
        plan = PoolPlan(current, design.wanted, design.steps)
        run.findings += design.findings
        # After our first write, the quota counts our own nodes in ways that were already allowed for.
        if design.steps and not run.changed:
            run.findings += cloud.check_pool(design, current)

    run.findings += plan.missing_consent(
        allow_disruption=params["allow_disruption"], allow_replace=params["allow_replace"]
    )
    if current and current.node_count != 0 and plan.evicting and not params["allow_disruption"]:
        change = f"{', '.join(plan.evicting)} on pool {spec.name}"
        run.findings += guard_nodes(connection, change, current.node_selector)
    raise_errors(errors(run.findings))
    return plan


def _report(run: Run, pool: Pool | None, spec: PoolSpec) -> None:
    if pool and pool.driver != "managed":
        # No cloud stores this; it travels in the result to gpu_driver_install.
        pool = replace(pool, driver_version=spec.driver_version)
    run.result["pool"] = pool and pool.as_result()


def _refuse_broken(pool: Pool | None) -> None:
    if pool and pool.status == "error":
        raise GpuReadyError(Finding("pool_in_error", f"pool {pool.name}: {pool.trouble or 'no reason was given'}"))
