"""The guard on changes that can evict running GPU pods."""

from __future__ import annotations

from collections.abc import Iterable

from ._connection import Connection
from ._documents import Json
from ._errors import GpuReadyError
from ._findings import Finding, some
from ._kube.nodes import list_nodes
from ._kube.pods import gpu_pods, is_gpu_job, job_names, node_of
from ._providers.model import Pool


def eviction_refusal(change: str, pods: Iterable[Json]) -> list[Finding]:
    jobs = [pod for pod in pods if is_gpu_job(pod)]
    if not jobs:
        return []
    evidence = f"{change} can evict the running GPU pods {some(job_names(jobs), 10)}"
    return [Finding("needs_consent", evidence, tuple(sorted(set(map(node_of, jobs)))))]


def unseen_refusal(change: str, error: GpuReadyError) -> list[Finding]:
    """Not knowing whether GPU pods run is not the same as none running."""
    reason = error.findings[0].evidence
    return [Finding("needs_consent", f"{change} can evict GPU pods, and whether any run is unknown ({reason})")]


def guard_nodes(connection: Connection, change: str, pool: Pool | None) -> list[Finding]:
    """For a pool's nodes, or with None for all."""
    try:
        names = [node.name for node in list_nodes(connection.kube, pool.node_selector if pool else {})]
        if pool and pool.status == "running" and pool.expected_nodes and not names:
            raise GpuReadyError(Finding("nodes_missing", f"no node has the labels {pool.node_selector}"))
        return eviction_refusal(change, gpu_pods(connection.kube, names))
    except GpuReadyError as error:
        return unseen_refusal(change, error)
