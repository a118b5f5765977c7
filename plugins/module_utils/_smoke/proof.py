"""The smoke test for nodes that another job has just changed, and keeps cordoned until they pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .._documents import merged
from .._kube.client import Kube
from .._kube.nodes import Node
from .._kube.pods import by_node, gpu_pods
from .._kube.watch import Watches
from .._kube.workload import Seat
from .._run import Run
from .._wait import Deadline
from .request import Request
from .runner import Runner
from .session import Session
from .triage import Outcome, triage


def prove(kube: Kube, watches: Watches, nodes: Sequence[Node], request: Request, run: Run) -> dict[str, Outcome]:
    """For nodes that offer their GPUs."""
    with Session(kube, request, run.findings) as session:
        pods = gpu_pods(kube, [node.name for node in nodes])
        session.forbid_preemption(pods)
        on_node = by_node(pods)
        open_nodes = (replace(node, raw=merged(node.raw, {"spec": {"unschedulable": False}})) for node in nodes)
        sorted_out = {node.name: triage(node, None, on_node.get(node.name, []), request, ()) for node in open_nodes}
        seats = {
            name: replace(seat, despite_cordon=True) for name, seat in sorted_out.items() if isinstance(seat, Seat)
        }
        runner = Runner(kube, watches, session, request, sees_nodes=True)
        untested = {name: outcome for name, outcome in sorted_out.items() if isinstance(outcome, Outcome)}
        return untested | runner.test(seats, Deadline(request.seconds), run)
