"""What was found wrong, and how it is told."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ._causes import CAUSES
from ._documents import Json

Severity = Literal["error", "warning"]
_CONTROL = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MAX_EVIDENCE = 2000


@dataclass(frozen=True)
class Finding:
    cause: str
    evidence: str
    nodes: tuple[str, ...] = ()
    fix: str = ""
    severity: Severity = "error"
    stage: str = ""

    def as_result(self) -> Json:
        cause = CAUSES[self.cause]
        return {
            "cause": self.cause,
            "severity": self.severity,
            "stage": self.stage or cause.stage,
            "nodes": list(self.nodes),
            "evidence": printable(self.evidence)[:_MAX_EVIDENCE],
            "fix": self.fix or cause.fix,
        }

    def __str__(self) -> str:
        result = self.as_result()
        where = f" on {some(self.nodes)}" if self.nodes else ""
        return f"{CAUSES[self.cause].title}{where} [{self.cause}]: {result['evidence']}\n  Fix: {result['fix']}"


def invalid(evidence: str, fix: str = "") -> Finding:
    return Finding("invalid_option", evidence, fix=fix)


def skipped(check: str, reason: object) -> Finding:
    return Finding("check_skipped", f"{check}: {reason}", severity="warning")


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def grouped(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for all the nodes that share a fault, with the first node's evidence."""
    groups: dict[tuple[str, ...], list[Finding]] = {}
    for finding in findings:
        detail = "" if finding.nodes else finding.evidence
        groups.setdefault((finding.cause, finding.severity, finding.stage, finding.fix, detail), []).append(finding)
    return [
        replace(alike[0], nodes=tuple(sorted({node for finding in alike for node in finding.nodes})))
        for alike in groups.values()
    ]


def some(names: Sequence[str], limit: int = 5) -> str:
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def printable(text: str) -> str:
    """Text from a cluster must not be able to steer the user's terminal."""
    return _CONTROL.sub("", text)
