"""From a snapshot of the cluster to the first thing that is broken on each node. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from .._documents import Json
from .._findings import Finding
from .._kube.client import labels_of, name_of
from .._kube.labels import placed_on
from .._kube.layout import unmet
from .._kube.nodes import Node, condition, seconds_since
from .._kube.pods import STAGES, component, container_statuses, is_ready, pod_spec
from .facts import OPERATOR_DRIVER, UPGRADE_STATE, mig_state, narrowed, runs, sharing_clients
from .rules import explain
from .symptoms import STARTING, Symptom, event_age, first_break, is_outdated

# With the kubelet's back-off, three restarts take half a minute and five take about three.
FINAL_AFTER_CRASHES = {"final": 0, "retried": 3, "noise": 5}
# How long a state must last before it is taken for a fault rather than a moment in a change.
_SETTLE_SECONDS = 5.0
_LONG_NOT_READY_SECONDS = 600
_FRESH_EVENT_SECONDS = 60
_DRIVER_START_SECONDS = 900
# The kubelet shows a container a changed ConfigMap within about a minute.
_LAYOUT_SECONDS = 120


@dataclass(frozen=True)
class Verdict:
    finding: Finding
    final_after: float | None = None  # seconds; None: waiting may still help
    usual_for: float | None = None  # if a healthy install passes through this state, its age in seconds


@dataclass(frozen=True)
class Snapshot:
    pods: Mapping[str, Sequence[Json]]  # GPU stack pods, by node
    daemonsets: Sequence[Json] = ()
    events: Mapping[str, Json] = field(default_factory=dict)  # the newest warning, by its object's uid
    logs: Mapping[str, str] = field(default_factory=dict)  # of the `witness`, by node


def shortfall(node: Node, expected: int) -> Finding | None:
    """GPUs that the node should offer and does not. `expected` is 0 where no pool says how many."""
    if (offered := sum(node.allocatable.values())) >= (due := _due(node, expected)):
        return None
    return Finding("gpus_missing", f"{offered} of {due} GPUs are allocatable", (node.name,))


def _due(node: Node, expected: int) -> int:
    cards = node.labels.get("nvidia.com/gpu.count", "")
    if cards.isdigit() and not node.uses_dra and node.labels.get("nvidia.com/mig.strategy") != "mixed":
        expected = max(expected, int(cards) * sharing_clients(node))
    return max(expected, sum(node.capacity.get(name, 0) for name in node.allocatable), 1)


def plugin_clash(node: Node, pods: Sequence[Json]) -> Finding | None:
    plugins = [pod for pod in _plugins(pods) if "deletionTimestamp" not in pod["metadata"]]
    if len({pod["metadata"].get("generateName") or name_of(pod) for pod in plugins}) < 2:
        return None
    return Finding("two_device_plugins", " and ".join(sorted(map(name_of, plugins))), (node.name,))


def offers_its_gpus(node: Node, expected: int, pods: Sequence[Json]) -> bool:
    return node.ready and not (shortfall(node, expected) or plugin_clash(node, pods) or mig_state(node) or unmet(node))


def _plugins(pods: Sequence[Json]) -> list[Json]:
    return [pod for pod in pods if component(pod) == "device_plugin"]


def witness(node: Node, expected: int, snapshot: Snapshot) -> Symptom | None:
    """The container whose log can say what is wrong with the node."""
    pods = snapshot.pods.get(node.name, ())
    if not node.ready:
        return None
    if broken := first_break(node, pods, snapshot.events):
        # The validator only waits for GPUs; a plugin that runs and offers none knows why.
        if broken.container != "plugin-validation" or not shortfall(node, expected) or not _plugins(pods):
            return broken
    elif not (shortfall(node, expected) and _plugins(pods)):
        return None
    plugin = _plugins(pods)[0]
    names = (container["name"] for container in plugin["spec"]["containers"])
    return Symptom(plugin, next((name for name in names if "device-plugin" in name), ""), "", has_log=True)


def diagnose(node: Node, expected: int, snapshot: Snapshot) -> Verdict:
    """For a node that is known not to be done."""
    here, pods = (node.name,), snapshot.pods.get(node.name, ())
    if not node.ready:
        return _not_ready(node, pods)
    if clash := plugin_clash(node, pods):
        return Verdict(clash, _SETTLE_SECONDS)
    if blocked := _podless_daemonset(node, pods, snapshot):
        return blocked
    found, log = witness(node, expected, snapshot), snapshot.logs.get(node.name, "")
    broken = found if found and not is_ready(found.pod) else None
    # While a layout is not in place the later stages are paused or fail, but it takes a driver to apply one.
    if (state := mig_state(node)) and not (broken and broken.stage in STAGES[:3]):
        evidence = f"MIG layout {node.labels['nvidia.com/mig.config']} is {state}"
        finding = Finding("mig_config_failed", evidence, here)
        return Verdict(finding, _SETTLE_SECONDS) if state == "failed" else Verdict(finding, None, _age(node, pods))
    if broken:
        return _driverless(node, broken, log, snapshot) or _stack_verdict(node, broken, log, pods)
    if node.labels.get(UPGRADE_STATE) == "upgrade-failed":
        return Verdict(Finding("driver_upgrade_failed", "the operator marked the node upgrade-failed", here), 60)
    if node.allocatable and (different := unmet(node)):
        return Verdict(different, _LAYOUT_SECONDS, _age(node, pods))
    if missing := shortfall(node, expected):
        if not node.capacity and not _plugins(pods):
            finding = Finding("no_driver", "no device plugin runs there, and no GPU is allocatable", here)
            return Verdict(finding, None, _age(node, pods) if snapshot.daemonsets else None)
        return _too_few(node, _due(node, expected), missing, log, pods)
    finding = Finding("timed_out", "the GPU software on the node is not current yet", here, stage="driver")
    return Verdict(finding, None, _age(node, pods))


def _age(node: Node, pods: Sequence[Json]) -> float:
    """Seconds since the node came up or the newest of these pods was made."""
    moments = [pod["metadata"]["creationTimestamp"] for pod in pods]
    return seconds_since(max([_ready_since(node), *moments]))


def _ready_since(node: Node) -> str:
    return str(condition(node.raw, "Ready").get("lastTransitionTime") or node.raw["metadata"]["creationTimestamp"])


def _not_ready(node: Node, pods: Sequence[Json]) -> Verdict:
    state, since = condition(node.raw, "Ready"), _ready_since(node)
    finding = Finding("node_not_ready", f"since {since}: {state.get('message', 'no status yet')}", (node.name,))
    lasted = seconds_since(since)
    final_after = 0 if lasted > _LONG_NOT_READY_SECONDS else None
    # A kernel that crashes leaves the status Unknown, and its pods as they last were.
    for pod in pods if state.get("status") == "Unknown" else ():
        loading = any(each["name"] == OPERATOR_DRIVER and not each.get("ready") for each in container_statuses(pod))
        if loading and 0 <= seconds_since(pod["metadata"]["creationTimestamp"]) - lasted + 1 < _DRIVER_START_SECONDS:
            evidence = f"{finding.evidence} {name_of(pod)} was loading the driver"
            return Verdict(replace(finding, cause="node_lost_after_driver", evidence=evidence), final_after)
    joining = final_after is None and state.get("status") != "Unknown"
    return Verdict(finding, final_after, lasted if joining else None)


def _driverless(node: Node, found: Symptom, log: str, snapshot: Snapshot) -> Verdict | None:
    """The operator waits for a driver that none of its own pods is going to bring."""
    drivers = [each for each in snapshot.daemonsets if placed_on(pod_spec(each), node.labels)]
    if found.container != "driver-validation" or not found.has_log or found.crashes or runs(drivers, OPERATOR_DRIVER):
        return None
    pods = snapshot.pods[node.name]
    finding = Finding("driver_not_found", _evidence(found, explain(log, "driver")[1] or found.text), (node.name,))
    # A finished installer has left its driver already. A node's start-up script may still be at work on one.
    installed = any(component(pod) == "driver" for pod in pods)
    return Verdict(finding, 30 if installed else 300, _age(node, pods))


def _stack_verdict(node: Node, found: Symptom, log: str, pods: Sequence[Json]) -> Verdict:
    verdict = pod_verdict(found, log, node, pods)
    return Verdict(verdict.finding, None, _age(node, pods)) if is_outdated(found, node, pods) else verdict


def _too_few(node: Node, due: int, missing: Finding, log: str, pods: Sequence[Json]) -> Verdict:
    rule, line = explain(log, "device_plugin")
    offered, starting = sum(node.allocatable.values()), None if node.allocatable else _age(node, pods)
    if rule:
        finding = replace(missing, cause=rule.cause, evidence=f"{missing.evidence}: {line}")
        return Verdict(finding, _SETTLE_SECONDS) if rule.final else Verdict(finding, 60, starting)
    if offered == sum(node.capacity.values()) and offered * sharing_clients(node) == due:
        return Verdict(replace(missing, cause="sharing_not_applied"), 60)
    return Verdict(missing, 60, None if any(node.capacity.values()) else starting)


def _evidence(found: Symptom, lines: str) -> str:
    return f"{name_of(found.pod)} {found.container}".rstrip() + f": {lines}"


def pod_verdict(found: Symptom, log: str, node: Node | None = None, stack: Sequence[Json] = ()) -> Verdict:
    said = log if log.strip() and found.text == STARTING else f"{found.text}\n{log}"
    rule, lines = explain(said, found.stage)
    if rule and node:
        rule, lines = narrowed(rule, lines, node, found.pod, found.container, stack)
    evidence, nodes = _evidence(found, lines), (node.name,) if node else ()
    if rule:
        finding = Finding(rule.cause, evidence, nodes)
    elif condition(found.pod, "PodScheduled").get("status") == "False":
        finding = Finding("pod_unschedulable", evidence, nodes)
    else:
        finding = Finding("component_failing", evidence, nodes, stage=found.stage)
    # A container that has not ended may yet get past whatever it has logged.
    course = rule.course if rule and (found.crashes or not found.has_log) else "noise"
    if found.crashes >= FINAL_AFTER_CRASHES[course]:
        return Verdict(finding, 0)
    age = _age(node, [found.pod]) if node else seconds_since(found.pod["metadata"]["creationTimestamp"])
    unexplained_loop = not rule and found.crashes >= FINAL_AFTER_CRASHES["retried"]
    return Verdict(finding, None, age if course == "noise" and not unexplained_loop else None)


def refusal(event: Json, nodes: tuple[str, ...] = ()) -> Verdict:
    """A controller could not create its pod, so there is no pod to look at."""
    rule, line = explain(event["message"], "admission")
    evidence = f"{event['involvedObject']['kind']} {event['involvedObject']['name']}: {line}"
    finding = Finding(rule.cause if rule else "pod_refused", evidence, nodes)
    if rule and rule.final:
        return Verdict(finding, _SETTLE_SECONDS if event_age(event) < _FRESH_EVENT_SECONDS else None)
    return Verdict(finding, None, seconds_since(event["metadata"]["creationTimestamp"]))


def is_controller(pod: Json) -> bool:
    """The operator's own pod, as opposed to those of its Helm hooks."""
    return labels_of(pod).get("app.kubernetes.io/component") == "gpu-operator" and "app" in labels_of(pod)


def _podless_daemonset(node: Node, pods: Sequence[Json], snapshot: Snapshot) -> Verdict | None:
    present = {component(pod) for pod in pods} | ({"discovery"} if node.discovered else set())
    for daemonset in sorted(snapshot.daemonsets, key=lambda each: STAGES.index(component(each) or STAGES[-1])):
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
