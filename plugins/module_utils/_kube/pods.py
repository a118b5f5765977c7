"""The pods on GPU nodes that matter here: those that hold GPUs, and those that provide them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import chain

from .._documents import Json, dig
from .._wait import in_parallel
from .client import Kube, labels_of, name_of, path
from .dra import CLAIMED, has_claims, note_claims
from .nodes import condition, gpu_counts

SMOKE_LABEL = "gpuready/smoke-run"
GKE_INSTALLERS = {"cos": "cos-nvidia-installer:fixed", "ubuntu": "gke-nvidia-installer:fixed"}
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
# Up to here, asking for each node's pods is cheaper than reading all of a large cluster's.
_FEW_NODES = 16

# In the order in which they come up on a node. Containers keep their names when images are mirrored.
_COMPONENTS = {
    "discovery": re.compile(r"node-feature-discovery-worker|nfd-worker"),
    "driver": re.compile(r"\bnvidia-driver-(ctr|installer)\b"),
    "toolkit": re.compile(r"\bnvidia-container-toolkit-ctr\b"),
    "validator": re.compile(r"\bnvidia-(operator|cuda)-validator\b"),
    "device_plugin": re.compile(r"\bnvidia-(gpu-)?device-plugin(-ctr)?$", re.MULTILINE),
}
STAGES = tuple(_COMPONENTS)


def pod_spec(item: Json) -> Json:
    """Of a pod, or of a DaemonSet's template."""
    spec: Json = dig(item, "spec", "template", "spec") or item["spec"]
    return spec


def containers(item: Json) -> list[Json]:
    spec = pod_spec(item)
    return [*spec.get("initContainers", []), *spec["containers"]]


def component(item: Json) -> str | None:
    """Which part of a GPU stack this pod or DaemonSet is, whoever installed it."""
    own_name = _COMPONENTS["discovery"].search(item["metadata"]["name"])
    return _stage_of(tuple(each["name"] for each in containers(item))) or ("discovery" if own_name else None)


@cache
def _stage_of(container_names: tuple[str, ...]) -> str | None:
    # GKE's plugin pod also installs the driver; it counts as the plugin.
    return next(
        (stage for stage in reversed(STAGES[1:]) if _COMPONENTS[stage].search("\n".join(container_names))), None
    )


def is_stray(item: Json, gke_os: str | None) -> bool:
    """Google's installers do not select on the OS, so each also lands on the other's nodes, and never starts there."""
    foreign_images = {image for system, image in GKE_INSTALLERS.items() if gke_os and system != gke_os}
    return any(container["image"] in foreign_images for container in containers(item))


def node_of(pod: Json) -> str:
    return str(pod["spec"].get("nodeName", ""))


def is_ready(pod: Json) -> bool:
    return condition(pod, "Ready").get("status") == "True" and "deletionTimestamp" not in pod["metadata"]


def held_gpus(pod: Json) -> Counter[str]:
    """As the scheduler counts: containers and sidecars add up, and an init container counts if it needs more."""
    running: Counter[str] = Counter()
    starting: Counter[str] = Counter()
    for container in pod["spec"].get("initContainers", []):
        limits = Counter(gpu_counts(dig(container, "resources", "limits")))
        starting |= running + limits
        if container.get("restartPolicy") == "Always":
            running += limits
    for container in pod["spec"]["containers"]:
        running += Counter(gpu_counts(dig(container, "resources", "limits")))
    return Counter(pod[CLAIMED]) if pod.get(CLAIMED) else running | starting


def is_gpu_job(pod: Json) -> bool:
    """A user's pod that holds a GPU. One that claims devices through DRA is taken to hold one."""
    labels = labels_of(pod)
    # The operator's validator and exporter claim devices only to look at them.
    ours = SMOKE_LABEL in labels or labels.get("app.kubernetes.io/managed-by") == "gpu-operator"
    return not ours and bool(held_gpus(pod) or has_claims(pod))


def gpu_pods(kube: Kube, node_names: Collection[str]) -> list[Json]:
    """The unfinished GPU jobs and GPU stack pods on these nodes."""
    names = set(node_names)

    def relevant(fields: str) -> list[Json]:
        pods = kube.items(path("pods"), fields=fields)
        return [pod for pod in pods if node_of(pod) in names and (is_gpu_job(pod) or component(pod))]

    queries = [_UNFINISHED] if len(names) > _FEW_NODES else [f"{_UNFINISHED},spec.nodeName={name}" for name in names]
    found = list(chain.from_iterable(in_parallel(relevant, queries)))
    note_claims(kube, found)
    return found


def gpu_jobs(kube: Kube, node_names: Collection[str]) -> list[Json]:
    return list(filter(is_gpu_job, gpu_pods(kube, node_names)))


def slimmed(pod: Json) -> Json:
    """Without its bulkiest parts, which say nothing of GPUs, for keeping tens of thousands."""
    for container in containers(pod):
        for part in ("env", "envFrom", "volumeMounts", "args", "command", "securityContext"):
            container.pop(part, None)
    pod["metadata"].pop("annotations", None)
    pod["spec"].pop("tolerations", None)
    pod["spec"].pop("volumes", None)
    return pod


def job_names(pods: Iterable[Json]) -> list[str]:
    return sorted(name_of(pod) for pod in pods if is_gpu_job(pod))


def by_node(pods: Iterable[Json]) -> dict[str, list[Json]]:
    result: dict[str, list[Json]] = {}
    for pod in pods:
        result.setdefault(node_of(pod), []).append(pod)
    return result


def container_statuses(pod: Json) -> Iterator[Json]:
    for kind in ("initContainerStatuses", "containerStatuses"):
        yield from dig(pod, "status", kind, default=[])
