"""What a job knows of its task, and what it has to report so far."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from ._documents import Json
from ._findings import Finding, printable

PROGRESS_VARIABLE = "GPUREADY_PROGRESS_FILE"
_QUIET_START = 2.0
_LEAST_GAP = 2.0
_REPEAT_AFTER = 60.0


@dataclass
class Run:
    """Jobs fill this in as they go, so that a failure still reports what was learned and changed."""

    check_mode: bool
    changed: bool = False
    result: Json = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    observed: list[Finding] = field(default_factory=list)  # results, which never fail the task
    before: Json = field(default_factory=dict)
    after: Json = field(default_factory=dict)
    _started: float = field(default_factory=time.monotonic)
    _said: tuple[str, float] = ("", 0.0)

    def proceed(self, before: Json, after: Json) -> bool:
        """Record a change that passed its checks, and say whether to make it. Check mode is decided here."""
        self.changed = True
        self.before = {**before, **self.before}
        self.after = {**self.after, **after}
        return not self.check_mode

    def progress(self, line: str) -> None:
        """Show `line` live, unless the task is quick or said so a moment ago. No masking applies: no secrets."""
        elapsed = time.monotonic() - self._started
        last_line, last_time = self._said
        due = elapsed - last_time >= (_REPEAT_AFTER if line == last_line else _LEAST_GAP)
        if due and elapsed >= _QUIET_START and (path := os.environ.get(PROGRESS_VARIABLE)):
            self._said = (line, elapsed)
            with Path(path).open("a", encoding="utf-8") as relay:
                relay.write(f"{elapsed:.0f}s {printable(line)}\n")
