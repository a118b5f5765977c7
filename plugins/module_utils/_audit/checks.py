"""Problems of the fleet that no single node's stages show. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from .._diagnosis.facts import UPGRADE_STATE, is_upgrading
from .._documents import Json
from .._drivers.operator.release import Release
from .._findings import Finding, some
from .._kube.client import name_of
from .._kube.nodes import Node
from .._kube.pods import held_gpus, job_names, node_of
from .._kube.taints import GPU_TAINT


def mixed_drivers(entries: Sequence[Json]) -> Iterator[Finding]:
    """Pools and GPU models may differ on purpose, so only nodes that share both are compared."""
    groups: dict[tuple[str, str], list[Json]] = {}
    for entry in entries:
        if entry["driver_version"]:
            groups.setdefault((entry["pool"], entry["gpu"]), []).append(entry)
    for group in groups.values():
        versions = Counter(entry["driver_version"] for entry in group).most_common()
        if odd := tuple(entry["name"] for entry in group if entry["driver_version"] != versions[0][0]):
            evidence = ", ".join(f"{count} on {version}" for version, count in versions)
            yield Finding("mixed_drivers", evidence, odd, severity="warning")


def open_nodes(gpu_nodes: Sequence[Node], others: Sequence[Node]) -> Iterator[Finding]:
    """Where ordinary pods have nowhere else to run, GPU nodes must stay open to them."""

    def is_open(node: Node) -> bool:
        return not any(taint.lasting and taint.effect != "PreferNoSchedule" for taint in node.taints)

    if any(is_open(node) and not node.cordoned for node in others) and (exposed := list(filter(is_open, gpu_nodes))):
        names = tuple(node.name for node in exposed)
        yield Finding("gpu_node_untainted", "no taint keeps them off", names, severity="warning")


def stuck_upgrade(nodes: Sequence[Node], jobs: Mapping[str, Sequence[Json]], idle: float) -> Iterator[Finding]:
    """For an upgrade that has not moved for `idle` seconds. Failed nodes have a finding of their own."""
    states = {node.name: node.labels[UPGRADE_STATE] for node in nodes if is_upgrading(node)}
    if waiting := tuple(name for name, state in states.items() if state != "upgrade-failed"):
        counts = ", ".join(f"{count} {state}" for state, count in Counter(states.values()).most_common())
        ahead = [name for name, state in states.items() if state != "upgrade-required"]
        holders = job_names(job for name in ahead for job in jobs.get(name, ()))
        evidence = f"{counts}; no driver pod was replaced for {idle / 60:.0f} min"
        evidence += f"; furthest along: {some(ahead)}" if ahead else ""
        evidence += f", with GPU pods {some(holders)}" if holders else ""
        yield Finding("driver_upgrade_stuck", evidence, waiting)


def stuck_release(release: Release, stuck_after: int) -> Iterator[Finding]:
    evidence = f"release {release.name} has been {release.status} for {release.age / 60:.0f} min"
    if release.status == "failed":
        yield Finding("release_stuck", evidence, severity="warning")
    elif release.status != "deployed" and release.age >= stuck_after:
        yield Finding("release_stuck", evidence)


def unmet_requests(jobs: Sequence[Json], nodes: Sequence[Node], *, may_wake: bool) -> Iterator[Finding]:
    offered = {name for node in nodes for name, count in node.capacity.items() if count}
    askers: dict[str, list[str]] = {}
    for job in jobs:
        for name in set(held_gpus(job)) - offered if not node_of(job) else ():
            askers.setdefault(name, []).append(name_of(job))
    for name, pods in sorted(askers.items()):
        if not (may_wake and name == GPU_TAINT.key):
            evidence = f"{name} is asked for by {some(sorted(pods))}; on offer: {', '.join(sorted(offered)) or 'none'}"
            yield Finding("resource_not_offered", evidence, severity="warning")
