"""What users' GPU pods show of their nodes. A pod's own bug is not the cluster's, so all of these are warnings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._diagnosis.examiner import Examiner
from .._diagnosis.facts import narrowed
from .._diagnosis.rules import explain
from .._diagnosis.symptoms import Symptom, symptom
from .._documents import Json, dig
from .._findings import Finding
from .._kube.client import name_of
from .._kube.nodes import Node, gpu_counts
from .._kube.pods import is_ready, node_of
from .._wait import in_parallel

# No other line of a user's log gets into a result.
_ABOUT_GPUS = (
    "cdi_device_unknown",
    "driver_not_found",
    "driver_too_old",
    "driver_version_mismatch",
    "fabric_manager_missing",
    "gpu_access_lost",
    "gpu_hardware_fault",
    "gpu_not_visible",
    "gpu_unavailable",
    "gpus_taken",
    "image_lacks_gpu_code",
    "mps_unreachable",
    "runtime_hook_failed",
    "vgpu_unlicensed",
)
_CRASH_LOOP = 3


def workload_findings(
    examiner: Examiner, jobs: Sequence[Json], nodes: Mapping[str, Node], most_logs: int
) -> list[Finding]:
    seen = [_seen(job) for job in jobs if node_of(job) in nodes and nodes[node_of(job)].ready]
    seen.sort(key=lambda found: (not found.has_log, not found.crashes, name_of(found.pod)))
    logs = in_parallel(examiner.log, seen[:most_logs]) + [""] * len(seen[most_logs:])
    judged = (_judged(found, log, nodes[node_of(found.pod)]) for found, log in zip(seen, logs, strict=True))
    return [finding for finding in judged if finding]


def _seen(job: Json) -> Symptom:
    if not is_ready(job):
        return symptom(job, {})
    holder = max(job["spec"]["containers"], key=lambda each: bool(gpu_counts(dig(each, "resources", "limits"))))
    return Symptom(job, holder["name"], "", has_log=True)


def _judged(found: Symptom, log: str, node: Node) -> Finding | None:
    rule, line = explain(f"{found.text}\n{log}")
    if rule and rule.cause in _ABOUT_GPUS:
        rule, line = narrowed(rule, line, node, found.pod, found.container)
        return Finding(rule.cause, f"{name_of(found.pod)}: {line}", (node.name,), severity="warning")
    if found.crashes >= _CRASH_LOOP and dig(found.pod, "status", "phase") != "Failed":
        evidence = f"{name_of(found.pod)} has restarted {found.crashes} times"
        return Finding("gpu_held_idle", evidence, (node.name,), severity="warning")
    return None
