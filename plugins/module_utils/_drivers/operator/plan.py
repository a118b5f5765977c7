"""What the operator's release should be, given the fleet and what is installed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..._documents import Json, dig, merged, put, version_numbers
from ..._findings import Finding, invalid
from ..._kube.nodes import GKE_POOL, OPERATOR_OPT_OUT, OPERATOR_PRESENT, Node
from ..fleet import Fleet, Group
from ..installer import HOST_DRIVER_DIR
from ..request import Request
from . import placement, platforms
from . import values as chart_values
from .chart import CHART_NAME, Chart, is_local, open_chart
from .release import DEFAULT_NAMESPACE, Installed, Release


@dataclass(frozen=True)
class OperatorPlan:
    namespace: str
    release_name: str
    version: str | None
    values: Json
    candidates: list[Node]
    installer_groups: list[Group]  # those that get their driver from Google's installer
    on_gke: bool
    chart: Chart | None = None  # set only if the release must change
    disruptive: tuple[str, ...] = ()


def served_nodes(fleet: Fleet) -> list[Node]:
    return [n for n in fleet.nodes if OPERATOR_PRESENT in n.labels and n.labels.get(OPERATOR_OPT_OUT) != "false"]


def plan_operator(
    request: Request,
    fleet: Fleet,
    installed: Installed | None,
    pull: Callable[[str | None, str], Chart],
    findings: list[Finding],
) -> OperatorPlan:
    groups, selectors = fleet.chosen("operator"), placement.confinement(request, fleet)
    nodes = placement.candidates(fleet, selectors)
    on_gke = any(GKE_POOL in node.labels for node in fleet.nodes) or any(group.on_gke for group in groups)
    namespace = installed.namespace if installed else request.namespace or DEFAULT_NAMESPACE
    if request.namespace not in (None, namespace):
        findings.append(Finding("left_alone", f"the operator stays in namespace {namespace}", severity="warning"))
    if installed and installed.other_manager:
        if request.values or request.chart_version or request.driver_version:
            evidence = f"{installed.other_manager} manages the operator, so values and versions cannot be applied"
            findings.append(Finding("left_alone", evidence))
        spec = dig(installed.policy, "spec", default={})
        return OperatorPlan(namespace, "", None, {}, nodes, _installer_groups(groups, spec, findings), on_gke)

    release = installed.release if installed else None
    # Before discovery, any candidate may have a GPU of any age.
    gpu_nodes = [node for node in nodes if node.has_gpu] or nodes
    models = [model for group in groups for model in group.models]
    advised = next((group.pool.operator_defaults for group in groups if group.pool), {})
    source = request.chart_ref or advised.get("chart_ref")
    chart = open_chart(request.chart_ref) if request.chart_ref and is_local(request.chart_ref) else None
    if chart and request.chart_version not in (None, chart.version):
        findings.append(invalid(f"chart_version is {request.chart_version}, but chart_ref holds {chart.version}"))
    unseen = (
        [None] if not fleet.has_cloud and not all(node.has_gpu for node in nodes) and not _managed_cloud(nodes) else []
    )
    version = (
        chart.version
        if chart
        else request.chart_version
        or (
            release.version
            if release
            else advised.get("chart_version") or chart_values.default_version(models + unseen)
        )
    )
    if release and version == release.version:
        defaults = release.defaults
    else:
        chart = chart or pull(source, version)
        defaults = chart.defaults

    host_driver = request.host_driver
    if host_driver is None and (builds := dig(request.values, "driver", "enabled")) is not None:
        host_driver = not builds
    if release:
        base = _carried_over(release, version)
    else:
        base = platforms.first_install_values(groups, gpu_nodes, host_driver, version, findings)
        base = merged(base, advised.get("values", {}))
        if placement.other_discovery(fleet, None):
            put(base, ("nfd", "enabled"), False)
    values = chart_values.overlaid(base, request.values)
    builds_driver = dig(merged(defaults, values), "driver", "enabled") is not False
    if request.host_driver is not None and request.host_driver == builds_driver:
        findings.append(
            invalid("host_driver contradicts driver.enabled in the release's values", "Set values.driver.enabled.")
        )

    if builds_driver and (asked := chart_values.asked_driver(request, groups, findings)):
        put(values, ("driver", "version"), asked)
    elif request.driver_version and not builds_driver and not on_gke:
        findings.append(invalid("driver_version cannot be applied: the nodes bring their own driver"))
    findings += chart_values.fit_to_gpus(values, defaults, version, [m for m in models if m], first_install=not release)
    if not release or release.ours:
        chart_values.set_environment(
            values, defaults, ("toolkit", "env"), platforms.toolkit_environment(gpu_nodes or fleet.nodes)
        )
        placement.confine(values, selectors, first_install=not release)
    _tolerate(values, defaults, request, groups, nodes, first_install=not release)

    if not release:
        taints = {*request.taints, *(taint for node in nodes for taint in node.taints)}
        chart_values.seat_controllers(values, defaults, fleet.nodes, taints)

    effective = merged(defaults, values)
    specs = placement.discovery_specs(fleet, effective, namespace if release else None)
    findings += placement.placement_problems(fleet, nodes, effective, specs, first_install=not release)
    if builds_driver and len(systems := {_system(node) for node in nodes if node.has_gpu} - {""}) > 1:
        evidence = (
            f"the operator builds one driver image for all its nodes, and they run {' and '.join(sorted(systems))}"
        )
        findings.append(Finding("operator_conflict", evidence, severity="warning" if release else "error"))
    installer_groups = _installer_groups(groups, effective, findings)
    name = release.name if release else CHART_NAME
    if release and (release.status, release.version, release.values) == ("deployed", version, values):
        return OperatorPlan(namespace, name, version, values, nodes, installer_groups, on_gke)

    chart = chart or pull(source, version)
    findings += chart.unknown_values(request.values)
    return OperatorPlan(
        namespace, name, version, values, nodes, installer_groups, on_gke, chart, _disruptive(release, version, values)
    )


def _managed_cloud(nodes: list[Node]) -> bool:
    """There, a node that shows no GPU has none."""
    return all(node.pool_selector for node in nodes)


def _system(node: Node) -> str:
    """`Ubuntu 22.04.5 LTS` as `Ubuntu 22`."""
    image = node.info("osImage")
    return " ".join([*image.split()[:1], *map(str, version_numbers(image)[:1])])


def _carried_over(release: Release, version: str) -> Json:
    """A new chart has a new default driver; the installed one stays until the user names another."""
    installed_driver = dig(merged(release.defaults, release.values), "driver", "version")
    return merged(release.values, {"driver": {"version": installed_driver}} if version != release.version else {})


def _tolerate(
    values: Json, defaults: Json, request: Request, groups: list[Group], nodes: list[Node], *, first_install: bool
) -> None:
    known = {*request.taints, *(taint for group in groups for taint in group.taints)}
    possible = known | {taint for node in nodes for taint in node.taints}
    if dig(merged(defaults, values), "nfd", "enabled") is not False:
        chart_values.tolerate(values, defaults, chart_values.DISCOVERY_TOLERATIONS, possible)
    # Later on, a new toleration restarts every driver, so it waits until the node is known to have a GPU.
    chart_values.tolerate(values, defaults, chart_values.OPERAND_TOLERATIONS, possible if first_install else known)


def _installer_groups(groups: list[Group], effective: Json, findings: list[Finding]) -> list[Group]:
    on_gke = [group for group in groups if group.on_gke]
    if (
        dig(effective, "driver", "enabled") is False
        and dig(effective, "hostPaths", "driverInstallDir") == HOST_DRIVER_DIR
    ):
        return on_gke
    for group in on_gke:
        if group.gke_os == "cos":
            evidence = (
                f"pool {group.name} runs COS, which needs Google's installer, and the release is not set up for it"
            )
            findings.append(
                Finding("operator_conflict", evidence, fix="Use os: ubuntu or driver: managed for this pool.")
            )
    return []


def _disruptive(release: Release | None, version: str, values: Json) -> tuple[str, ...]:
    if release is None:
        return ("installing the operator",)
    if release.status != "deployed":
        return (f"repairing the {release.status} release",)
    if version != release.version:
        return ("chart_version",)
    return tuple(chart_values.disruptive_changes(release.defaults, release.values, values))
