"""`gpu_driver_install`: give every chosen node a driver and a device plugin from one owner, and wait for its GPUs."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from .._connection import Connection
from .._consent import eviction_refusal
from .._documents import Json, dig
from .._errors import GpuReadyError, raise_errors
from .._findings import Finding, errors, invalid, skipped, some
from .._kube.client import name_of, path, selector_text
from .._kube.nodes import Node, list_nodes
from .._kube.pods import component, gpu_pods
from .._kube.watch import Query, Watches
from .._providers.model import pool_of
from .._readiness import Goal, OperatorGoal, Readiness
from .._run import Run
from .._wait import Deadline
from .fleet import Fleet, survey
from .installer import InstallerChange, apply_installer, plan_installers, summary
from .operator import apply as operator
from .operator.chart import pull_chart
from .operator.helm import Helm
from .operator.namespace import await_termination, missing_objects
from .operator.plan import OperatorPlan, plan_operator, served_nodes
from .operator.release import Installed, read_policy
from .removal import remove_drivers
from .request import Request, parse_request


@dataclass(frozen=True)
class _Plan:
    fleet: Fleet
    installed: Installed | None
    operator: OperatorPlan | None
    admission: list[tuple[str, Json]]
    installers: list[InstallerChange]


def manage_drivers(params: Json, connection: Connection, run: Run) -> None:
    request, deadline = parse_request(params, run.findings), Deadline(params["wait_timeout"])
    if connection.traits.air_gapped:
        if request.method not in ("auto", "managed"):
            run.findings.append(
                invalid(f"provider {connection.provider_name} installs its own driver", "Use method: managed.")
            )
        request = replace(request, method="managed")
    raise_errors(run.findings)
    if request.method == "managed" and (params["state"] == "absent" or not _sees_nodes(connection, run)):
        run.result = {"release": None, "owners": {}, "nodes": []}
        return
    with tempfile.TemporaryDirectory() as folder:
        absent = params["state"] == "absent"
        # Removal needs only the pools' names, and must also work once they are gone.
        job = _Job(request, None if absent else params["pools"], connection, run, deadline, Path(folder))
        if absent:
            remove_drivers(request, connection, run, job.observe, job.helm)
        else:
            job.install(wait=params["wait"] and not run.check_mode)


def _sees_nodes(connection: Connection, run: Run) -> bool:
    if refusal := connection.kube.refusal(path("nodes")):
        run.findings.append(skipped("whether the nodes offer their GPUs", refusal))
    return not refusal


class _Job:
    def __init__(
        self,
        request: Request,
        pools: list[Json] | None,
        connection: Connection,
        run: Run,
        deadline: Deadline,
        folder: Path,
    ) -> None:
        self._request, self._given_pools, self._connection = request, pools, connection
        self._run, self._deadline, self._folder = run, deadline, folder
        self._doomed_pods: set[str] = set()

    def helm(self) -> Helm:
        return Helm(self._connection.kube.http.endpoint, self._folder)

    def observe(self) -> Fleet:
        kube, pools = self._connection.kube, self._connection.pools(self._given_pools)
        daemonsets = list(filter(component, kube.items(path("daemonsets"))))
        return survey(self._request, list_nodes(kube, {}), pools, daemonsets, self._connection.traits.has_pools)

    def install(self, *, wait: bool) -> None:
        plan = self._converge()
        if not wait:
            return
        if plan.installed and plan.operator and plan.operator.chart and self._await_discovery(plan.operator):
            # Only now is it known which of the tainted nodes have GPUs, and so need tolerations.
            plan = self._converge()
        self._await_gpus(plan)

    def _converge(self) -> _Plan:
        plan = self._plan()
        self._report(plan)
        raise_errors(self._run.findings)
        before, after = _diff(plan)
        if after and self._run.proceed(before, after):
            self._apply(plan)
        return plan

    def _plan(self) -> _Plan:
        request, findings, kube = self._request, self._run.findings, self._connection.kube
        fleet = self.observe()
        in_scope = [group for group in fleet.groups if group.in_scope]
        # On a plain cluster, GPUs that nothing has labelled yet can only be found by installing the operator.
        exploring = not fleet.has_cloud and not in_scope
        wants_operator = request.method in ("auto", "operator") and (exploring or bool(fleet.chosen("operator")))
        groups = fleet.chosen("daemonset") if request.method in ("auto", "daemonset") else []
        findings += _mismatches(request, fleet, uses_operator=wants_operator, uses_installer=bool(groups))

        installed, plan, admission = None, None, []
        if wants_operator:
            installed = operator.settled_install(kube, request.namespace, self._deadline, self._run)
            plan = plan_operator(
                request, fleet, installed, lambda source, version: pull_chart(self.helm(), source, version), findings
            )
            groups = groups + plan.installer_groups
            if plan.version:
                admission = missing_objects(
                    kube, plan.namespace, on_gke=plan.on_gke, installing=plan.chart is not None and not installed
                )
        installers = plan_installers(request, fleet, groups, findings)
        if plan and plan.disruptive:
            pods = gpu_pods(kube, {node.name for node in (*served_nodes(fleet), *plan.candidates)})
            self._doomed_pods |= {pod["metadata"]["uid"] for pod in pods if installed and component(pod) != "discovery"}
            if not request.allow_disruption:
                findings += eviction_refusal(f"changing the operator ({some(plan.disruptive)})", pods)
        if plan and plan.chart and not errors(findings):
            operator.render(self.helm(), plan, plan.chart)
        return _Plan(fleet, installed, plan, admission, installers)

    def _apply(self, plan: _Plan) -> None:
        kube = self._connection.kube
        for change in plan.installers:
            apply_installer(kube, change)
        for kind, item in plan.admission:
            if kind == "namespaces":
                await_termination(kube, item["metadata"]["name"], self._deadline)
            kube.apply(kind, item)
        if plan.operator and plan.operator.chart:
            self._run.progress(f"deploying GPU Operator {plan.operator.version}")
            operator.deploy(kube, self.helm(), plan.operator, plan.operator.chart, plan.installed)

    def _await_discovery(self, plan: OperatorPlan) -> bool:
        """Whether there were nodes to discover."""
        unseen = {node.name for node in plan.candidates if node.ready and node.taints and not node.has_gpu}
        unseen &= plan.discoverable
        with Watches(self._connection.kube) as watches:
            for _change in watches.changes(Deadline(min(self._deadline.left, 300))) if unseen else ():
                nodes = map(Node, watches.items(Query(path("nodes"), selector_text(self._request.selector))))
                if all(node.discovered for node in nodes if node.name in unseen):
                    break
                self._run.progress("waiting for node discovery")
        return bool(unseen)

    def _await_gpus(self, plan: _Plan) -> None:
        request, kube = self._request, self._connection.kube
        everyone = request.method in ("auto", "managed")
        groups = [
            group for group in plan.fleet.groups if group.in_scope and (everyone or group.owner == request.method)
        ]
        pools = [group.pool for group in groups if group.pool]
        passed_over = {node.name for group in plan.fleet.groups if group not in groups for node in group.nodes}

        def wanted(node: Node) -> bool:
            return pool_of(node, pools) is not None if plan.fleet.has_cloud else node.name not in passed_over

        operator_goal = self._operator_goal(plan.operator) if plan.operator else None
        goal = Goal(request.selector, pools, wanted, operator_goal, self._doomed_pods)
        with Watches(kube) as watches:
            nodes = Readiness(kube, watches, goal).wait(self._deadline, self._run)
        self._run.result["nodes"] = [
            {"name": node.name, "gpus": node.allocatable} for node in sorted(nodes, key=lambda node: node.name)
        ]

    def _operator_goal(self, plan: OperatorPlan) -> OperatorGoal:
        driver = dig(read_policy(self._connection.kube), "spec", "driver", default={})
        sent, live = plan.driver_version, driver.get("version")
        if sent and live != sent:
            evidence = f"the release asks for driver {sent}, but the ClusterPolicy was edited to {live}"
            raise GpuReadyError(Finding("change_not_kept", evidence))
        # Without automatic upgrades, old driver pods stay until someone deletes them.
        rolls_out = driver.get("enabled") and dig(driver, "upgradePolicy", "autoUpgrade")
        return OperatorGoal(plan.namespace, live if rolls_out else None, lambda node: node.name in plan.discoverable)

    def _report(self, plan: _Plan) -> None:
        release = plan.operator and {
            "name": plan.operator.release_name or None,
            "namespace": plan.operator.namespace,
            "chart_version": plan.operator.version or None,
        }
        owners = {group.name: group.owner for group in plan.fleet.groups if group.in_scope}
        self._run.result = {"release": release, "owners": owners, "nodes": []}


def _mismatches(request: Request, fleet: Fleet, *, uses_operator: bool, uses_installer: bool) -> list[Finding]:
    owners = some([f"{group.name} ({group.owner})" for group in fleet.groups if group.in_scope])
    if fleet.has_cloud and not owners:
        return [Finding("no_gpu_nodes", "the cluster has no GPU pool among those selected")]
    if request.method in ("operator", "daemonset") and not (uses_operator or uses_installer):
        evidence = (
            f"no selected node is set up for method {request.method}; the driver's owners are: {owners or 'none'}"
        )
        return [invalid(evidence, f"Set driver: {request.method} on the pool, or use method: auto.")]
    given = {
        "values": request.values,
        "chart_version": request.chart_version,
        "host_driver": request.host_driver is not None,
    }
    unused = [name for name, value in given.items() if value and not uses_operator]
    if request.driver_version and not (uses_operator or uses_installer):
        unused.append("driver_version")
    evidence = f"{', '.join(unused)} had no effect; the driver's owners are: {owners}"
    return [Finding("left_alone", evidence, severity="warning")] if unused else []


def _diff(plan: _Plan) -> tuple[Json, Json]:
    before: Json = {}
    after: Json = {
        f"{item['kind']} {name_of(item)}": item.get("spec") or item["metadata"]["labels"]
        for _kind, item in plan.admission
    }
    for change in plan.installers:
        key = f"DaemonSet {name_of(change.wanted)}"
        before[key], after[key] = summary(change.current), summary(change.wanted)
    if plan.operator and plan.operator.chart:
        release = plan.installed and plan.installed.release
        before["release"] = release and {
            "status": release.status,
            "chart_version": release.version,
            "values": release.values,
        }
        after["release"] = {
            "status": "deployed",
            "chart_version": plan.operator.version,
            "values": plan.operator.values,
        }
    return before, after
