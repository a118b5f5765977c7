"""What a pod's status and events say is wrong with it, and which pod of a node broke first. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from .._documents import Json, dig
from .._kube.labels import REQUIRED_AFFINITY
from .._kube.nodes import GKE_OS, Node, condition, seconds_since
from .._kube.pods import STAGES, component, container_statuses, is_ready, is_stray, node_of

STARTING = "still starting"
_NO_FAULT = ("", "ContainerCreating", "PodInitializing", "CrashLoopBackOff")
# The kubelet repeats these after the event that gave the reason.
_ECHO = re.compile(r"Back-off |Error: (ImagePullBackOff|ErrImagePull)$")
# Containers that belong to another stage than their pod. A validation only waits for that stage.
_CONTAINER_STAGES = {
    "nvidia-driver-installer": "driver",
    "driver-validation": "driver",
    "toolkit-validation": "toolkit",
    "plugin-validation": "device_plugin",
}


@dataclass(frozen=True)
class Symptom:
    """Why a pod is not running, as far as its status and events tell."""

    pod: Json
    container: str
    text: str
    crashes: int = 0
    log_is_previous: bool = False
    has_log: bool = False
    crashed_at: str = ""

    @property
    def stage(self) -> str:
        own = _CONTAINER_STAGES.get(self.container) if self.has_log else None
        return own or component(self.pod) or STAGES[0]


def event_age(event: Json) -> float:
    moment = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp")
    return seconds_since(moment or event["metadata"]["creationTimestamp"])


def newest_by_object(events: Iterable[Json]) -> dict[str, Json]:
    """By the object's uid. An event that gives a reason is preferred to one that does not."""
    ranked = sorted(events, key=lambda event: (not _ECHO.match(event.get("message", "")), -event_age(event)))
    return {event["involvedObject"].get("uid", ""): event for event in ranked}


def symptom(pod: Json, events: Mapping[str, Json]) -> Symptom:
    noted = dig(events, pod["metadata"]["uid"], "message", default="")
    # A pod that the kubelet rejected or evicted says why itself; its containers only echo that.
    if reason := dig(pod, "status", "reason"):
        return Symptom(pod, "", f"{reason}: {dig(pod, 'status', 'message', default='')}")
    unready = [
        _container_symptom(pod, status, noted)
        for status in container_statuses(pod)
        if not status.get("ready") and dig(status, "state", "terminated", "exitCode") != 0
    ]
    if unready:
        return next((found for found in unready if found.crashes and not _is_held_up(found, unready)), unready[0])
    return Symptom(pod, "", condition(pod, "PodScheduled").get("message") or noted or STARTING)


def _is_held_up(found: Symptom, unready: Sequence[Symptom]) -> bool:
    """Behind an unfinished init container, a container's last crash is from an earlier start of the pod."""
    initial = {container["name"] for container in found.pod["spec"].get("initContainers", [])}
    return found is not unready[0] and unready[0].container in initial


def _container_symptom(pod: Json, status: Json, noted: str) -> Symptom:
    name, ended = status["name"], dig(status, "state", "terminated")
    reason = dig(status, "state", "waiting", "reason", default="")
    crash = ended or dig(status, "lastState", "terminated")
    if reason not in _NO_FAULT and not (crash and reason == "RunContainerError"):
        message = dig(status, "state", "waiting", "message", default="")
        return Symptom(pod, name, " ".join(f"{reason}: {message} {noted}".split()))
    if crash and (crash["exitCode"] or reason == "CrashLoopBackOff"):
        text = f"exit code {crash['exitCode']} ({crash.get('reason', '')}) {crash.get('message', '')}".strip()
        crashes = max(status.get("restartCount", 0), 1)
        return Symptom(pod, name, text, crashes, not ended, has_log=True, crashed_at=crash.get("finishedAt") or "")
    # Events about pulling and mounting outlive their cause, so they say nothing of a container that runs.
    running = "running" in status.get("state", {})
    return Symptom(pod, name, STARTING if running else noted or STARTING, has_log=running)


def first_break(node: Node, pods: Sequence[Json], events: Mapping[str, Json]) -> Symptom | None:
    """One broken pod leaves all later ones waiting, and those are often louder."""

    def order(found: Symptom) -> tuple[bool, int, bool, bool, str]:
        # Once the node has its labels, nothing waits for discovery.
        harmless = found.stage == "discovery" and node.discovered
        waits = found.container.endswith("-validation")
        # By name, the validator's helper pod comes first. It holds the CUDA error that the validator only waits for.
        return harmless, STAGES.index(found.stage), waits, not found.crashes, found.pod["metadata"]["name"]

    unready = (pod for pod in pods if not is_ready(pod) and dig(pod, "status", "phase") != "Succeeded")
    return min((symptom(pod, events) for pod in unready), key=order, default=None)


def is_outdated(found: Symptom, node: Node, pods: Sequence[Json]) -> bool:
    """Whether the crash is older than something it depends on. The kubelet may take minutes to try again."""
    earlier = [pod for pod in pods if component(pod) in STAGES[1 : STAGES.index(found.stage) + 1] and is_ready(pod)]
    moments = (condition(item, "Ready").get("lastTransitionTime") or "" for item in (node.raw, *earlier))
    return "deletionTimestamp" in found.pod["metadata"] or "" < found.crashed_at < max(moments)


def stack_by_node(pods: Iterable[Json], nodes: Iterable[Node]) -> dict[str, list[Json]]:
    """Each node's GPU stack pods, with those that are meant for it and are not scheduled yet."""
    systems = {node.name: node.labels.get(GKE_OS) for node in nodes}
    stack: dict[str, list[Json]] = {}
    for pod in filter(component, pods):
        fields = (field for term in dig(pod["spec"], *REQUIRED_AFFINITY) or [] for field in term.get("matchFields", []))
        name = node_of(pod) or next((field["values"][0] for field in fields), "")
        if not is_stray(pod, systems.get(name)):
            stack.setdefault(name, []).append(pod)
    return stack
