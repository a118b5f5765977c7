"""A pool's settings, kept in its cluster while it is replaced. Once it is deleted, nothing else has them."""

from __future__ import annotations

import base64
import hashlib
import json
from dataclasses import replace

from .._connection import Connection
from .._errors import GpuReadyError
from .._findings import Finding
from .._kube.client import OWNED, path
from .._providers.model import Effect, Pool, PoolDesign, PoolSpec
from .._run import Run

# They can hold a node's start-up secrets, and whoever can write them decides what the new pool is.
_KIND, _NAMESPACE = "secrets", "kube-system"


class Replacement:
    def __init__(self, pool: str, connection: Connection, run: Run) -> None:
        self._pool, self._connection, self._run = pool, connection, run
        # A pool's name need not be a valid name in Kubernetes.
        self._name = f"gpuready-replacing-{hashlib.sha256(pool.encode()).hexdigest()[:16]}"
        self._path = path(_KIND, _NAMESPACE, self._name)
        self._old: Pool | None = None

    def begin(self, old: Pool) -> None:
        self._old = old
        metadata = {"name": self._name, "namespace": _NAMESPACE, "labels": OWNED}
        data = {"pool": base64.b64encode(json.dumps([old.as_result(), old.native]).encode()).decode()}
        try:
            self._connection.kube.apply(
                _KIND, {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
            )
        except GpuReadyError as error:
            self._warn(f"cannot be kept for a rerun: {error.findings[0].evidence}")

    def rest(self, spec: PoolSpec) -> PoolDesign | None:
        """For a pool that does not exist: what is left to do, if it was deleted to be replaced."""
        if (old := self._old or self._recall()) is None:
            return None
        design = self._connection.required_cloud("manage node pools").design_pool(spec, old)
        if design.steps and design.steps[0].effect is Effect.REPLACES:
            self._old = old
            return replace(design, steps=design.steps[1:])
        had = f"{old.node_count} nodes, the labels {old.labels} and the taints {list(map(str, old.taints))}"
        self._warn(f"are not used, since the options no longer ask for its replacement. It had {had}")
        return None

    def end(self) -> None:
        try:
            if self._connection.kube.get(self._path):
                self._connection.kube.delete(self._path)
        except GpuReadyError as error:
            if self._old:
                self._warn(f"may stay in the secret {_NAMESPACE}/{self._name}: {error.findings[0].evidence}")

    def _recall(self) -> Pool | None:
        try:
            secret = self._connection.kube.get(self._path)
        except GpuReadyError as error:
            self._warn(f"cannot be looked for: {error.findings[0].evidence}")
            return None
        if secret is None:
            return None
        settings, native = json.loads(base64.b64decode(secret["data"]["pool"]))
        return replace(Pool.from_result(settings), native=native)

    def _warn(self, what: str) -> None:
        evidence = f"the settings of pool {self._pool} from before a replacement {what}"
        fix = "Name every setting that the pool must have in its options."
        self._run.findings.append(Finding("left_alone", evidence, fix=fix, severity="warning"))
