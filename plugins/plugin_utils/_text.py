"""Variables that arrive as text, as from a survey, an INI inventory or `-e name=value`."""

from __future__ import annotations

from typing import Any

import yaml


def parsed(value: Any, blank: Any = None) -> Any:
    """Text that is not YAML stays text, for a type check to refuse: the parser's own error would quote it."""
    try:
        value = yaml.safe_load(value) if isinstance(value, str) else value
    except yaml.YAMLError:
        return value
    return blank if value is None else value
