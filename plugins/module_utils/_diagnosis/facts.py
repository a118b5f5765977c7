"""Where one message has several causes, what the cluster knows of the node chooses between them. Pure."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from .._documents import Json, version_numbers
from .._kube.layout import MIG_CONFIG, MIG_STATE
from .._kube.nodes import Node
from .._kube.pods import component, containers
from .rulebook import Rule

UPGRADE_STATE = "nvidia.com/gpu-driver-upgrade-state"
UPGRADE_SKIP = "nvidia.com/gpu-driver-upgrade.skip"
OPERATOR_DRIVER = "nvidia-driver-ctr"
_FIRST_DRIVER_BRANCH = {10: 410, 11: 450, 12: 525, 13: 580}
_IMAGE_CUDA = re.compile(r"(?:cuda[:_-]?|\bcu)(1\d)\.?\d")
_ABOUT_THE_KERNEL = ("kernel_headers_missing", "driver_build_failed", "driver_load_failed", "no_driver_image")


def runs(pods: Sequence[Json], container_name: str) -> bool:
    """For pods or DaemonSets."""
    return any(container["name"] == container_name for pod in pods for container in containers(pod))


def is_upgrading(node: Node) -> bool:
    return node.labels.get(UPGRADE_STATE, "") not in ("", "upgrade-done")


def mig_state(node: Node) -> str:
    """`pending`, `rebooting` or `failed` while a layout that was asked for is not in place."""
    state = node.labels.get(MIG_STATE, "success")
    return "" if state == "success" or node.labels.get(MIG_CONFIG, "all-disabled") == "all-disabled" else state


def sharing_clients(node: Node) -> int:
    labels = node.labels
    clients = labels.get("nvidia.com/gpu.replicas") or labels.get("cloud.google.com/gke-max-shared-clients-per-gpu", "")
    return max(int(clients), 1) if clients.isdigit() else 1


def narrowed(
    rule: Rule, line: str, node: Node, pod: Json, container: str, stack: Sequence[Json] = ()
) -> tuple[Rule, str]:
    """What `explain` returned, with the cause that the facts point to, and those facts added to the line."""
    if rule.cause in _ABOUT_THE_KERNEL:
        return rule, f"{line} ({' '.join(filter(None, (node.info('osImage'), node.info('kernelVersion'))))})"
    if rule.cause == "driver_too_old" and (branch := version_numbers(node.driver_version)[:1]):
        image = next(each["image"] for each in containers(pod) if each["name"] == container)
        cuda = _IMAGE_CUDA.search(image)
        needed = _FIRST_DRIVER_BRANCH.get(int(cuda[1])) if cuda else None
        # CUDA also calls a driver that it cannot load at all insufficient.
        if needed and branch[0] >= needed and "insufficient" in line.lower():
            rule = replace(rule, cause="driver_not_injected")
        return rule, f"{line} (driver {node.driver_version}, image {image})"
    if rule.cause == "gpu_unavailable" and node.model and node.model.legacy and component(pod) == "validator":
        return replace(rule, cause="image_lacks_gpu_code", course="final"), f"{line} (a {node.model.name})"
    if rule.cause == "driver_in_use":
        if container == "k8s-driver-manager" and (is_upgrading(node) or node.driver_version):
            return replace(rule, cause="driver_upgrade_blocked"), line
        # The manager has evicted the pods by the time this container starts, so the holder is outside Kubernetes.
        if container == OPERATOR_DRIVER and not is_upgrading(node):
            return replace(rule, course="final"), line
    # The operator's driver pod starts Fabric Manager, which takes a moment. Nothing here will start a host's.
    if rule.cause == "fabric_manager_missing" and not runs(stack, OPERATOR_DRIVER):
        return replace(rule, course="final"), line
    # With no driver or toolkit pod on the node, nothing is on its way that would mend this.
    if rule.cause == "plugin_sees_no_gpu" and not rule.final and not {"driver", "toolkit"} & set(map(component, stack)):
        return replace(rule, course="retried"), line
    return rule, line
