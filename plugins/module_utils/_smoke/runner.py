"""Runs a pod on each node, many at once, and judges each as soon as it can be judged."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from .._diagnosis.examiner import warnings_in
from .._diagnosis.facts import narrowed
from .._diagnosis.rules import explain
from .._diagnosis.symptoms import newest_by_object, symptom
from .._documents import Json, dig
from .._errors import ApiError, GpuReadyError, ignoring
from .._findings import Finding, some
from .._kube.client import Kube, path
from .._kube.nodes import Node, condition, watched_nodes
from .._kube.pods import gpu_pods, held_gpus, job_names, node_of
from .._kube.watch import Watches
from .._kube.workload import Seat
from .._run import Run
from .._wait import Deadline, in_parallel
from .claims import claiming
from .request import Request
from .session import Session
from .triage import Outcome, failed

UNPLACED = "unplaced"  # only where the nodes cannot be seen: the scheduler has none for the pod
_LOG_LINES = 1000
_MOST_TRIES = 3
# How long a pod may be unseen, unscheduled or stuck before we look into it.
_PATIENCE_SECONDS = 3
_STUCK_SECONDS = 30


@dataclass
class _Trial:
    node: str
    seat: Seat
    pod: str = ""
    tries: int = 0
    checked: float = field(default_factory=time.monotonic)
    started: float = field(default_factory=time.monotonic)


class Runner:
    def __init__(self, kube: Kube, watches: Watches, session: Session, request: Request, *, sees_nodes: bool) -> None:
        self._kube, self._watches, self._session, self._request = kube, watches, session, request
        self._sees_nodes = sees_nodes
        self._queue: deque[_Trial] = deque()
        self._running: dict[str, _Trial] = {}
        self._last_motion = time.monotonic()
        self.placed: dict[str, str] = {}
        self.outcomes: dict[str, Outcome] = {}

    def test(self, seats: Mapping[str, Seat], deadline: Deadline, run: Run) -> dict[str, Outcome]:
        with claiming(self._kube, self._session.namespace, self._session.run_id, seats) as claimed:
            return self._test(claimed, deadline, run)

    def _test(self, seats: Mapping[str, Seat], deadline: Deadline, run: Run) -> dict[str, Outcome]:
        self._queue.extend(_Trial(node, seat) for node, seat in seats.items())
        pods: dict[str, Json] = {}
        for _change in self._watches.changes(deadline):
            pods = {pod["metadata"]["name"]: pod for pod in self._watches.items(self._session.pods)}
            self._review(pods)
            room = min(self._request.max_parallel - len(self._running), len(self._queue))
            in_parallel(self._launch, [self._queue.popleft() for _slot in range(room)])
            if not (self._running or self._queue):
                return self.outcomes
            run.progress(f"CUDA test: {len(self.outcomes)} of {len(seats)} nodes done")
        events = self._events()
        for trial in (*self._running.values(), *self._queue):
            text = symptom(pods[trial.pod], events).text if trial.pod in pods else "it was never started"
            rule, line = explain(text)
            evidence = f"the test had not ended after {deadline.seconds} s: {line}"
            self.outcomes[trial.node] = failed(Finding(rule.cause if rule else "timed_out", evidence, (trial.node,)))
        return self.outcomes

    def _review(self, pods: Mapping[str, Json]) -> None:
        seen = watched_nodes(self._kube, self._watches, self._request.selector) if self._sees_nodes else []
        nodes = {node.name: node for node in seen}
        slow = any(time.monotonic() - trial.started > _PATIENCE_SECONDS for trial in self._running.values())
        events = self._events() if slow else {}
        due = [trial for trial in self._running.values() if _is_due(trial, pods.get(trial.pod))]
        in_parallel(lambda trial: self._look_at(trial, pods.get(trial.pod), nodes.get(trial.node), events), due)

    def _events(self) -> dict[str, Json]:
        with ignoring(403):
            return newest_by_object(self._watches.items(warnings_in(self._session.namespace)))
        return {}

    def _launch(self, trial: _Trial) -> None:
        try:
            trial.pod = self._session.start(trial.seat)
        except ApiError as error:
            if error.status == 401 or "cannot create resource" in error.message or error.status == 404:
                raise
            # A namespace quota may admit the pods a few at a time.
            if "exceeded quota" in error.message and (
                self._running or time.monotonic() - self._last_motion < 2 * _PATIENCE_SECONDS
            ):
                self._queue.append(trial)
                return
            rule, line = explain(error.message)
            self.outcomes[trial.node] = failed(Finding(rule.cause if rule else "pod_refused", line, (trial.node,)))
            return
        trial.tries += 1
        trial.started = trial.checked = self._last_motion = time.monotonic()
        self._running[trial.node] = trial

    def _look_at(self, trial: _Trial, pod: Json | None, node: Node | None, events: Mapping[str, Json]) -> None:
        trial.checked = time.monotonic()
        pod = pod or self._kube.get(path("pods", self._session.namespace, trial.pod))
        if pod and node_of(pod):
            self.placed[trial.node] = node_of(pod)
        try:
            outcome = self._judge(trial, pod, node, events)
        except _TryAgain as reason:
            outcome = None if trial.tries < _MOST_TRIES else failed(Finding("test_failed", str(reason), (trial.node,)))
            if outcome is None:
                self._queue.append(trial)
        else:
            if outcome is None:
                return
        if outcome:
            self.outcomes[trial.node] = outcome
        if pod:
            self._session.remove(pod)
        del self._running[trial.node]
        self._last_motion = time.monotonic()

    def _judge(self, trial: _Trial, pod: Json | None, node: Node | None, events: Mapping[str, Json]) -> Outcome | None:
        """None: go on waiting."""
        if pod and _has_ended(pod):
            return self._read_result(trial, pod, node)
        if self._sees_nodes and not (node and node.ready):
            evidence = "the node stopped being Ready during the test" if node else "the node left during the test"
            return Outcome("not_ready", evidence, Finding("node_not_ready", evidence, (trial.node,)))
        if pod is None:
            raise _TryAgain("something keeps deleting the test pod")
        if dig(pod, "status", "phase") == "Failed":
            raise _TryAgain(
                f"the kubelet ended the test pod: {dig(pod, 'status', 'reason')}: {dig(pod, 'status', 'message')}"
            )
        if (scheduling := condition(pod, "PodScheduled")).get("reason") == "Unschedulable":
            message = scheduling.get("message", "")
            return self._unscheduled(trial, node, message) if node else Outcome(UNPLACED, message)
        rule, line = explain(symptom(pod, events).text)
        stuck = time.monotonic() - trial.started > _STUCK_SECONDS and rule and rule.cause == "runtime_not_configured"
        return failed(Finding(rule.cause, line, (trial.node,))) if rule and (rule.final or stuck) else None

    def _unscheduled(self, trial: _Trial, node: Node, message: str) -> Outcome | None:
        if node.cordoned and not trial.seat.despite_cordon:
            return Outcome("cordoned", "the node is cordoned")
        if "Insufficient nvidia.com/" in message or "cannot allocate all claims" in message:
            # A job has taken the GPUs since we looked, or another run's test pod has them for a moment.
            jobs = gpu_pods(self._kube, [trial.node])
            held = {name: sum(held_gpus(job)[name] for job in jobs) for name in trial.seat.resources}
            if any(node.allocatable.get(name, 0) - held[name] < trial.seat.resources.count(name) for name in held):
                return Outcome("busy", f"its GPUs are held by {some(job_names(jobs))}") if any(held.values()) else None
            return None
        if "Insufficient" in message or "Too many pods" in message:
            return Outcome("busy", f"the node is full: {message}")
        if time.monotonic() - trial.started < _STUCK_SECONDS:
            return None
        return failed(Finding("pod_unschedulable", message, (trial.node,)))

    def _read_result(self, trial: _Trial, pod: Json, node: Node | None) -> Outcome:
        here = (trial.node,)
        for status in _test_statuses(pod):
            ended = status["state"]["terminated"]
            try:
                log = self._kube.log(pod, status["name"], lines=_LOG_LINES)
            except GpuReadyError as error:
                if isinstance(error, ApiError) and error.status == 404:
                    raise _TryAgain("something keeps deleting the test pod") from None
                if ended["exitCode"] == 0:
                    return failed(
                        Finding("output_missing", error.findings[0].evidence, here, "Make pod logs readable.")
                    )
                log = ""
            if ended["exitCode"] == 0 and self._request.expect.search(log):
                continue
            rule, lines = explain(f"{ended.get('message', '')}\n{log}")
            if rule and node:
                rule, lines = narrowed(rule, lines, node, pod, status["name"])
            if ended["exitCode"] != 0:
                evidence = f"exit code {ended['exitCode']} ({ended.get('reason', '')}): {lines}"
                return failed(Finding(rule.cause if rule else "test_failed", evidence, here))
            evidence = f"no match for {self._request.expect.pattern!r} in: {lines or '(no output)'}"
            return failed(Finding(rule.cause if rule else "output_missing", evidence, here))
        return Outcome("passed", resources=trial.seat.resources)


class _TryAgain(Exception):
    """The pod was lost in a way that says nothing about the GPU."""


def _test_statuses(pod: Json) -> list[Json]:
    return [
        status for status in dig(pod, "status", "containerStatuses", default=[]) if status["name"].startswith("gpu-")
    ]


def _has_ended(pod: Json) -> bool:
    statuses = _test_statuses(pod)
    rejected = dig(pod, "status", "reason") not in (None, "DeadlineExceeded")
    return bool(statuses) and not rejected and all("terminated" in status["state"] for status in statuses)


def _is_due(trial: _Trial, pod: Json | None) -> bool:
    if time.monotonic() - trial.checked > _PATIENCE_SECONDS:
        return True
    waiting = (dig(status, "state", "waiting", "reason", default="") for status in (_test_statuses(pod) if pod else []))
    return pod is not None and (_has_ended(pod) or any("Image" in reason for reason in waiting))
