"""Which nodes a change to the driver's pod reaches, and what that does to the jobs on them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..._diagnosis.facts import OPERATOR_DRIVER, runs
from ..._documents import Json, dig
from ..._findings import Finding
from ..._kube import evictions
from ..._kube.client import Kube, labels_of, name_of, path, selector_text
from ..._kube.nodes import Node
from ..._kube.pods import by_node, containers, node_of
from . import holds

_FIX = (
    "Stop those pods or relax their budget. To have a pod without a controller or with an emptyDir deleted, set force"
    " or deleteEmptyDir in values.driver.upgradePolicy.gpuPodDeletion."
)


def driver_daemonsets(daemonsets: Sequence[Json]) -> list[Json]:
    return [daemonset for daemonset in daemonsets if runs([daemonset], OPERATOR_DRIVER)]


def image_of(item: Json, container: str) -> str:
    return next((str(each["image"]) for each in containers(item) if each["name"] == container), "")


@dataclass(frozen=True)
class Drivers:
    """The driver pods by node, and the revisions that they should have."""

    pods: dict[str, Json]
    revisions: frozenset[str]

    @classmethod
    def read(cls, kube: Kube, daemonsets: Sequence[Json]) -> Drivers:
        pods: dict[str, Json] = {}
        revisions = set()
        for daemonset in daemonsets:
            namespace, own = (
                daemonset["metadata"]["namespace"],
                selector_text(daemonset["spec"]["selector"]["matchLabels"]),
            )
            pods |= {node_of(pod): pod for pod in kube.items(path("pods", namespace), own)}
            history = kube.items(path("controllerrevisions", namespace), own)
            if newest := max(history, key=lambda revision: revision["revision"], default=None):
                revisions.add(labels_of(newest)["controller-revision-hash"])
        return cls(pods, frozenset(revisions))

    def is_current(self, pod: Json) -> bool:
        return labels_of(pod).get("controller-revision-hash") in self.revisions

    def is_outdated(self, node: Node) -> bool:
        return node.name in self.pods and not self.is_current(self.pods[node.name])

    def unfinished(self, nodes: Sequence[Node]) -> list[Node]:
        return [node for node in nodes if holds.mark(node) and (holds.is_under_way(node) or self.is_outdated(node))]


def reached_nodes(nodes: Sequence[Node], drivers: Drivers, changes: Collection[str], version: str) -> list[Node]:
    """`changes` are the values that alter the driver's pod. With none, an earlier run's upgrade is resumed."""
    if not changes:
        return drivers.unfinished(nodes)

    def is_reached(node: Node) -> bool:
        pod = drivers.pods.get(node.name)
        # A rollback leaves alone the nodes that never got the other version.
        back = set(changes) == {"driver.version"} and pod and f":{version}-" in image_of(pod, OPERATOR_DRIVER)
        return holds.is_under_way(node) or (pod is not None and not back)

    return [node for node in nodes if not holds.is_opted_out(node) and is_reached(node)]


def obstacles(kube: Kube, jobs: Sequence[Json], driver: Json) -> dict[str, list[str]]:
    """The controller evicts as `kubectl drain` does. `driver` is that section of the release's values."""
    policy = dig(driver, "upgradePolicy", default={})
    drain = policy["drain"] if dig(policy, "drain", "enable") else {}

    def allowed(switch: str) -> bool:
        return bool(dig(policy, "gpuPodDeletion", switch) or drain.get(switch))

    heeded = {
        evictions.BUDGET: True,
        evictions.DAEMONSET: not drain,
        evictions.NO_CONTROLLER: not allowed("force"),
        evictions.EMPTY_DIR: not allowed("deleteEmptyDir"),
    }
    return evictions.obstacles(kube, jobs, [reason for reason, holds_it in heeded.items() if holds_it])


def blockage(jobs: Sequence[Json], blocked: dict[str, list[str]]) -> list[Finding]:
    return evictions.blockage("the driver upgrade", jobs, blocked, _FIX)


def preview(nodes: Sequence[Node], jobs: Sequence[Json], blocked: dict[str, list[str]]) -> list[Json]:
    on_node = {name: sorted(map(name_of, pods)) for name, pods in by_node(jobs).items()}
    return [
        {
            "name": node.name,
            "evicts": [pod for pod in on_node.get(node.name, []) if pod not in blocked],
            "blocked_by": {pod: blocked[pod] for pod in on_node.get(node.name, []) if pod in blocked},
        }
        for node in sorted(nodes, key=lambda node: node.name)
    ]
