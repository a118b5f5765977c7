from __future__ import annotations

DOCUMENTATION = r"""
name: _parsed
short_description: A dict or list that may have been given as YAML text
description: Private to this collection's roles.
author: The gpuready.k8s maintainers (!UNKNOWN)
positional: blank
options:
  _input:
    description: The variable's value.
    type: raw
  blank:
    description: What null and blank text stand for.
    type: raw
"""

from typing import Any

from ..plugin_utils._text import parsed


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"_parsed": parsed}
