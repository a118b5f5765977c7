"""One run: set the scene, run a task under a fault, run it again without, and check the invariants."""

import copy
import json
import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

from ..tasks import Module
from .jobs import taint_keys, twice

# Past its wait_timeout, a task may still explain what it found and clean up.
WAIT_TIMEOUT, GRACE = 45, 30
WITHOUT_TIMEOUT = ("gpu_node_taint", "gpu_info")


def family(pid):
    """A process and its descendants."""
    children = []
    with suppress(OSError):
        children = [
            int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()
        ]
    return [pid, *(each for child in children for each in family(child))]


class Trial:
    """After `run`, `breaches` holds pairs of invariant and evidence, and `ending` says how the faulted task ended."""

    def __init__(self, world, job, fault):
        self.world, self.job, self.fault = world, job, fault
        self.breaches, self.ending, self.message = [], "", ""
        self.holds = []  # requests that were told to wait, and until when
        self.journal = []
        self.over = threading.Event()
        self.temporary = world.folder / "tmp"
        self._tasks, self._killed, self._shown = [], False, set()

    def run(self):
        try:
            options = dict(self.job.prepare())
        except AssertionError as failure:
            # The scene is set with the product too, and with no fault.
            self.ending = "failed"
            self._breach("rerun", [f"setting the scene: {failure}"])
            return self
        world = self.world
        theirs = copy.deepcopy([(name, pool) for name, pool in world.pools() if name != "gpu"])
        via = world.through(self._intercept)
        if "chart_ref" in options:
            options["chart_ref"] = via("charts", options["chart_ref"])
        if self.job.module not in WITHOUT_TIMEOUT:
            options["wait_timeout"] = WAIT_TIMEOUT
        self.temporary.mkdir()
        self._module = Module(self.job.module, world.folder, **world.access(via), **options)

        self.fault.begin(self)
        results = self._attempt(self.fault.copies)
        self.over.set()
        failures = [result["msg"] for result in results if result.get("failed") and self.job.healthy]
        self.ending = "killed" if self._killed else "failed" if failures else "finished"
        self.message = " ".join(failures)
        self.fault.end()
        self._killed = False
        self._rerun()
        self._check_remains(theirs)
        return self

    def kill(self):
        self._killed = True
        for task in self._tasks:
            for pid in family(task.process.pid) if task.process.is_alive() else []:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def pids(self):
        return [pid for task in self._tasks for pid in family(task.process.pid)]

    def _breach(self, invariant, evidence):
        self.breaches += [(invariant, each) for each in evidence]

    def _intercept(self, request, forward):
        self.journal.append(request)
        self.world.secrets |= {request.credential} - {None}
        early = [held for held, end in self.holds if held == request and time.monotonic() < end]
        self._breach("retry-after", [f"{held} came again too soon" for held in early])
        if request.is_helms:
            for pid in self.pids():
                with suppress(OSError):
                    self._shown.add(("a command line", Path(f"/proc/{pid}/cmdline").read_text()))
        return forward(request) if self.over.is_set() else self.fault.intercept(request, forward)

    def _attempt(self, copies=1):
        environment = {"TMPDIR": str(self.temporary), "GPUREADY_PROGRESS_FILE": str(self.world.folder / "progress")}
        self._tasks = [self._module.start(env=environment) for _copy in range(copies)]
        self.deadline = time.monotonic() + WAIT_TIMEOUT + GRACE
        for task in self._tasks:
            while task.process.is_alive() and time.monotonic() < self.deadline:
                task.process.join(0.5)
        if any(task.process.is_alive() for task in self._tasks):
            self._breach("hang", [f"the task was still running {GRACE} s after its wait_timeout"])
            self.kill()
        return [result for result in map(self._read, self._tasks) if result]

    def _read(self, task):
        task.process.join()
        output, errors = ((task.folder / name).read_text() for name in ("stdout", "stderr"))
        # The task's folder is its home, and holds its output.
        files = [*task.folder.rglob("*"), *self.temporary.rglob("*"), self.world.folder / "progress"]
        self._shown |= {
            (path.name, path.read_text(errors="replace"))
            for path in files
            if path.is_file() and path.name != "arguments"
        }
        if self._killed:
            return None
        result = json.loads(output) if output.strip() else {}
        if errors or "findings" not in result:
            self._breach("crash", [errors[-1500:] or output[-1500:]])
            return None
        if self.job.passed(result):
            self._breach("false-pass", self.job.unmet(result) if self.job.healthy else ["a broken node went unseen"])
        return result

    def _rerun(self):
        for result in self._attempt():
            if not self.job.healthy:
                causes = {finding["cause"] for finding in result["findings"] if finding["nodes"]}
                self._breach("rerun", [] if causes else [f"it names no node: {result.get('msg')}"])
            elif result.get("failed"):
                self._breach("rerun", [result["msg"]])
            elif result["changed"]:
                self._breach(
                    "rerun", ["it never settles" for last in self._attempt() if last.get("failed") or last["changed"]]
                )

    def _check_remains(self, their_pools):
        world, job = self.world, self.job
        pools, nodes = world.pools(), {node["metadata"]["name"]: node for node in world.lab.api.list("nodes")}
        self._breach("duplicate", [*twice(world.clusters()), *twice(name for name, _pool in pools), *job.doubled()])
        self._breach("lost", job.lost())
        for name, before in their_pools if world.clusters() else []:
            after = dict(pools).get(name, {})
            changed = [key for key in {**before, **after} if before.get(key) != after.get(key)]
            self._breach("lost", [f"pool {name} has changed in {changed}"] if changed else [])
        for key, names in world.marks.items():
            # A node that was replaced has a new identity, and nobody's marks.
            for node in (nodes[name] for name in names if name not in world.replaced):
                kept = key in taint_keys(node) and key in node["metadata"]["labels"]
                self._breach("lost", [] if kept else [f"{key} on {node['metadata']['name']}"])
        self._breach("litter", [*job.litter(), *(f"file {path.name}" for path in self.temporary.iterdir())])
        self._breach(
            "secret",
            sorted({f"in {place}" for place, text in self._shown if any(each in text for each in world.secrets)}),
        )
