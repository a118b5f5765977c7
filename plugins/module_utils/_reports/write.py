"""`gpu_report`: puts the three reports in a folder."""

from __future__ import annotations

import json
import os
from datetime import UTC, datetime
from pathlib import Path

from .._connection import Connection
from .._documents import Json
from .._errors import GpuReadyError
from .._findings import Finding
from .._run import Run
from .junit import junit
from .model import document
from .page import page


def write_reports(params: Json, _connection: Connection, run: Run) -> None:
    report, folder = document(params["clusters"], f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"), Path(params["dest"])
    texts = {"json": json.dumps(report, indent=1) + "\n", "xml": junit(report), "html": page(report)}
    files = {folder / f"gpu-report.{suffix}": text for suffix, text in texts.items()}
    run.result = {"ok": report["ok"], "files": list(map(str, files))}
    if not run.proceed({}, {"files": run.result["files"]}):
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in files.items():
            _replace(file, text)
    except OSError as error:
        raise GpuReadyError(Finding("report_not_written", str(error))) from None


def _replace(file: Path, text: str) -> None:
    """A reader never sees half a report."""
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
