"""Gathers what the engine needs from a live cluster, with a bounded number of log reads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from .._documents import Json
from .._errors import GpuReadyError
from .._kube.client import Kube, name_of, path
from .._kube.nodes import Node
from .._kube.watch import Query
from .engine import Snapshot, Symptom, Verdict, diagnose, first_break

# Nodes that fail alike beyond this many are taken to fail for the same reason.
_LOGS_PER_SYMPTOM = 3


def warnings_in(namespace: str) -> Query:
    return Query(path("events", namespace), fields="type=Warning")


class Examiner:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._logs: dict[tuple[str, str, int], str] = {}

    def log(self, found: Symptom) -> str:
        key = (found.pod["metadata"]["uid"], found.container, found.crashes)
        if found.crashes and key not in self._logs:
            self._logs[key] = ""
            with suppress(GpuReadyError):
                self._logs[key] = self._kube.log(found.pod, found.container, previous=found.log_is_previous)
        return self._logs.get(key, "")

    def verdicts(
        self,
        nodes: Iterable[tuple[Node, int]],
        pods: Mapping[str, Sequence[Json]],
        daemonsets: Sequence[Json],
        events: Mapping[str, Json],
    ) -> list[Verdict]:
        """One for each pair of a node that is not done and the GPUs expected of it."""
        nodes = sorted(nodes, key=lambda pair: pair[0].name)
        logs: dict[str, str] = {}
        latest: dict[object, str] = {}
        reads: Counter[object] = Counter()
        for node, _expected in nodes:
            if (found := first_break(pods.get(node.name, ()), events)) and found.crashes and node.ready:
                reads[found.signature] += 1
                if reads[found.signature] <= _LOGS_PER_SYMPTOM:
                    latest[found.signature] = self.log(found)
                logs[name_of(found.pod)] = latest[found.signature]
        snapshot = Snapshot(pods, daemonsets, events, logs)
        return [diagnose(node, expected, snapshot) for node, expected in nodes]
