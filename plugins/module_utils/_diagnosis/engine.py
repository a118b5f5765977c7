"""From a snapshot of the cluster to the first thing that is broken on each node. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from .._documents import Json, dig
from .._findings import Finding
from .._kube.client import name_of
from .._kube.labels import placed_on
from .._kube.nodes import Node, condition, seconds_since
from .._kube.pods import STAGES, component, container_statuses, is_ready, pod_spec
from .rules import explain

# With the kubelet's back-off, this many restarts take about three minutes.
_HOPELESS_RESTARTS = 5
# How long a state must last before it is taken for a fault rather than a moment in a change.
_SETTLE_SECONDS = 5.0
_LONG_NOT_READY_SECONDS = 600
_FRESH_EVENT_SECONDS = 60
_STARTING = ("", "ContainerCreating", "PodInitializing")


@dataclass(frozen=True)
class Verdict:
    finding: Finding
    final_after: float | None = None  # seconds; None: waiting may still help


@dataclass(frozen=True)
class Symptom:
    """Why a pod is not running, as far as its status and events tell."""

    pod: Json
    container: str
    text: str
    crashes: int = 0
    log_is_previous: bool = False

    @property
    def signature(self) -> tuple[str, str, bool]:
        return component(self.pod) or "", self.container, bool(self.crashes)


@dataclass(frozen=True)
class Snapshot:
    pods: Mapping[str, Sequence[Json]]  # GPU stack pods, by node
    daemonsets: Sequence[Json] = ()
    events: Mapping[str, Json] = field(default_factory=dict)  # the newest warning, by its object's uid
    logs: Mapping[str, str] = field(default_factory=dict)  # of the crashed container, by pod


def event_age(event: Json) -> float:
    moment = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp")
    return seconds_since(moment or event["metadata"]["creationTimestamp"])


def newest_by_object(events: Iterable[Json]) -> dict[str, Json]:
    return {event["involvedObject"].get("uid", ""): event for event in sorted(events, key=event_age, reverse=True)}


def symptom(pod: Json, events: Mapping[str, Json]) -> Symptom:
    noted = dig(events, pod["metadata"]["uid"], "message", default="")
    for status in container_statuses(pod):
        waiting, ended = dig(status, "state", "waiting", default={}), dig(status, "state", "terminated")
        if status.get("ready") or (ended and ended["exitCode"] == 0):
            continue
        if crash := ended or dig(status, "lastState", "terminated"):
            text = f"exit code {crash['exitCode']} ({crash.get('reason', '')}) {crash.get('message', '')}".strip()
            return Symptom(pod, status["name"], text, max(status.get("restartCount", 0), 1), log_is_previous=not ended)
        if waiting.get("reason", "") not in _STARTING:
            return Symptom(
                pod, status["name"], " ".join(f"{waiting['reason']}: {waiting.get('message', '')} {noted}".split())
            )
        return Symptom(pod, status["name"], noted or "still starting")
    scheduling = condition(pod, "PodScheduled").get("message")
    return Symptom(pod, "", dig(pod, "status", "message") or scheduling or noted or "still starting")


def first_break(pods: Sequence[Json], events: Mapping[str, Json]) -> Symptom | None:
    """One broken pod leaves all later ones waiting, and those are often louder."""
    unready = [pod for pod in pods if not is_ready(pod) and dig(pod, "status", "phase") != "Succeeded"]
    # The validator's helper pod holds the CUDA error that the validator only waits for.
    unready.sort(key=lambda pod: (STAGES.index(component(pod) or STAGES[-1]), pod["metadata"]["name"]))
    return symptom(unready[0], events) if unready else None


def shortfall(node: Node, expected: int) -> Finding | None:
    """GPUs that the node should offer and does not. `expected` is 0 where no pool says how many."""
    if node.labels.get("nvidia.com/mig.strategy") != "mixed":
        counted = (node.labels.get(f"nvidia.com/gpu.{name}", "") for name in ("count", "replicas"))
        cards, replicas = (int(text) if text.isdigit() else 0 for text in counted)
        expected = max(expected, cards * max(replicas, 1))
    expected = max(expected, sum(node.capacity.get(name, 0) for name in node.allocatable), 1)
    if (offered := sum(node.allocatable.values())) >= expected:
        return None
    return Finding("gpus_missing", f"{offered} of {expected} GPUs are allocatable", (node.name,))


def plugin_clash(node: Node, pods: Sequence[Json]) -> Finding | None:
    plugins = [pod for pod in pods if component(pod) == "device_plugin" and "deletionTimestamp" not in pod["metadata"]]
    if len({pod["metadata"].get("generateName") or name_of(pod) for pod in plugins}) < 2:
        return None
    return Finding("two_device_plugins", " and ".join(sorted(map(name_of, plugins))), (node.name,))


def diagnose(node: Node, expected: int, snapshot: Snapshot) -> Verdict:
    """For a node that is known not to be done."""
    here, pods = (node.name,), snapshot.pods.get(node.name, ())
    if not node.ready:
        state = condition(node.raw, "Ready")
        since = state.get("lastTransitionTime") or node.raw["metadata"]["creationTimestamp"]
        finding = Finding("node_not_ready", f"since {since}: {state.get('message', 'no status yet')}", here)
        return Verdict(finding, 0 if seconds_since(since) > _LONG_NOT_READY_SECONDS else None)
    if clash := plugin_clash(node, pods):
        return Verdict(clash, _SETTLE_SECONDS)
    if blocked := _podless_daemonset(node, pods, snapshot):
        return blocked
    if broken := first_break(pods, snapshot.events):
        return pod_verdict(broken, snapshot.logs.get(name_of(broken.pod), ""), here)
    if node.labels.get("nvidia.com/gpu-driver-upgrade-state") == "upgrade-failed":
        return Verdict(Finding("driver_upgrade_failed", "the operator marked the node upgrade-failed", here), 60)
    if missing := shortfall(node, expected):
        if not node.capacity and not any(component(pod) == "device_plugin" for pod in pods):
            return Verdict(Finding("no_driver", "no device plugin runs there, and no GPU is allocatable", here))
        return Verdict(missing, 60)
    return Verdict(Finding("timed_out", "the GPU software on the node is not current yet", here, stage="driver"))


def pod_verdict(found: Symptom, log: str, nodes: tuple[str, ...]) -> Verdict:
    rule, lines = explain(f"{found.text}\n{log}")
    evidence = f"{name_of(found.pod)} {found.container}: {lines}"
    final = (rule and rule.final) or found.crashes >= _HOPELESS_RESTARTS
    if rule:
        return Verdict(Finding(rule.cause, evidence, nodes), 0 if final else None)
    if condition(found.pod, "PodScheduled").get("status") == "False":
        return Verdict(Finding("pod_unschedulable", evidence, nodes))
    finding = Finding("component_failing", evidence, nodes, stage=component(found.pod) or "discovery")
    return Verdict(finding, 0 if final else None)


def refusal(event: Json, nodes: tuple[str, ...] = ()) -> Verdict:
    """A controller could not create its pod, so there is no pod to look at."""
    rule, line = explain(event["message"])
    evidence = f"{event['involvedObject']['kind']} {event['involvedObject']['name']}: {line}"
    final = rule and event_age(event) < _FRESH_EVENT_SECONDS
    return Verdict(Finding(rule.cause if rule else "pod_refused", evidence, nodes), _SETTLE_SECONDS if final else None)


def _podless_daemonset(node: Node, pods: Sequence[Json], snapshot: Snapshot) -> Verdict | None:
    present = {component(pod) for pod in pods}
    for daemonset in snapshot.daemonsets:
        spec = pod_spec(daemonset)
        if component(daemonset) in present or not placed_on(spec, node.labels):
            continue
        for taint in node.taints:
            if (
                taint.lasting
                and taint.effect != "PreferNoSchedule"
                and not taint.tolerated_by(spec.get("tolerations", []))
            ):
                evidence = f"DaemonSet {name_of(daemonset)} does not tolerate {taint}"
                return Verdict(Finding("taint_not_tolerated", evidence, (node.name,)), _SETTLE_SECONDS)
        event = snapshot.events.get(daemonset["metadata"]["uid"])
        if event and event.get("reason") == "FailedCreate":
            return refusal(event, (node.name,))
    return None
