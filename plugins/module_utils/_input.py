"""Input as people type it and save it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._documents import Json
from ._errors import GpuReadyError
from ._findings import Finding, invalid
from ._limits import MOST_TEXT


def tidied(params: Mapping[str, Any], spec: Mapping[str, Json]) -> Json:
    """A blank, as a survey sends it, means omitted, and choices have no letter case."""
    result: Json = {}
    for name, value in params.items():
        option = spec.get(name)
        if option is not None:
            value = _tidied_value(value, option)
        if option is None or value not in (None, ""):
            result[name] = value
    return result


def misread_numbers(params: Mapping[str, Any], spec: Mapping[str, Json]) -> list[Finding]:
    """YAML reads the version 1.30 as the number 1.3."""
    return [
        invalid(f"{name} was read as the number {value}, which loses trailing zeros", "Quote it.")
        for name, value in params.items()
        if isinstance(value, float) and spec.get(name, {}).get("type") == "str"
    ]


def _tidied_value(value: Any, option: Json) -> Any:
    if value and isinstance(value, str) and option["type"] == "list":
        value = re.split(r"[,\n]", value)
    if isinstance(value, list) and option["type"] == "list":
        items = (_tidied_value(item, {**option, "type": option["elements"]}) for item in value)
        return [item for item in items if item != ""] or (None if value else [])
    if isinstance(value, Mapping) and "options" in option:
        return tidied(value, option["options"])
    if type(value) is int and "choices" in option:
        return str(value)
    if isinstance(value, str):
        value = value.removeprefix("\ufeff").strip()
        return value.lower() if "choices" in option else value
    return value


def read_text(option: str, path: str) -> str:
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig") as file:
            text = file.read(MOST_TEXT + 1)
    except (OSError, UnicodeError) as error:
        raise GpuReadyError(invalid(f"{option} cannot be read: {error}")) from None
    if len(text) > MOST_TEXT:
        raise GpuReadyError(invalid(f"{option} is larger than 1 MiB"))
    return text
