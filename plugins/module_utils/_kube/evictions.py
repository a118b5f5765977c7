"""Evicting pods, and what would stand in the way."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from .._documents import Json, dig
from .._errors import ignoring
from .._findings import Finding, some
from .._wait import in_parallel
from .client import Kube, labels_of, name_of, path, path_of
from .labels import matches
from .pods import is_ready, node_of

NO_CONTROLLER, EMPTY_DIR, DAEMONSET, BUDGET = "no controller", "emptyDir", "DaemonSet", "disruption budget"


def obstacles(kube: Kube, pods: Sequence[Json], heeded: Collection[str]) -> dict[str, list[str]]:
    """For each pod that cannot be evicted now, the reasons among `heeded`."""
    budgets: list[Json] = []
    with ignoring(403):
        budgets += kube.items(path("poddisruptionbudgets")) if pods else []
    spent = [budget for budget in budgets if not dig(budget, "status", "disruptionsAllowed")]
    found = {name_of(pod): [reason for reason in _reasons(pod, spent) if reason in heeded] for pod in pods}
    return {name: reasons for name, reasons in found.items() if reasons}


def _reasons(pod: Json, spent_budgets: Sequence[Json]) -> list[str]:
    controller = next(
        (owner["kind"] for owner in pod["metadata"].get("ownerReferences", []) if owner.get("controller")), None
    )
    guarded = is_ready(pod) and any(
        budget["metadata"]["namespace"] == pod["metadata"]["namespace"]
        and matches(budget["spec"].get("selector"), labels_of(pod))
        for budget in spent_budgets
    )
    facts = {
        NO_CONTROLLER: controller is None,
        DAEMONSET: controller == "DaemonSet",
        EMPTY_DIR: any("emptyDir" in volume for volume in pod["spec"].get("volumes", [])),
        BUDGET: guarded,
    }
    return [reason for reason, holds in facts.items() if holds and "deletionTimestamp" not in pod["metadata"]]


def blockage(change: str, pods: Sequence[Json], blocked: dict[str, list[str]], fix: str = "") -> list[Finding]:
    if not blocked:
        return []
    named = some([f"{name} ({', '.join(reasons)})" for name, reasons in sorted(blocked.items())], 10)
    nodes = tuple(sorted({node_of(pod) for pod in pods if name_of(pod) in blocked}))
    return [Finding("eviction_blocked", f"{change} would be blocked by {named}", nodes, fix)]


def evict(kube: Kube, pods: Sequence[Json]) -> None:
    def evict_one(pod: Json) -> None:
        metadata = {key: pod["metadata"][key] for key in ("name", "namespace")}
        # A StatefulSet gives the successor the same name.
        only_this = {"preconditions": {"uid": pod["metadata"]["uid"]}}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": only_this}
        with ignoring(404, 409):
            kube.http.send("POST", f"{path_of('pods', pod)}/eviction", eviction)

    in_parallel(evict_one, pods)
