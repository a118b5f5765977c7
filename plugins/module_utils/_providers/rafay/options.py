"""Argument specs of the options that only Rafay has."""

from __future__ import annotations

from ..._documents import Json

CONNECTION: Json = {
    "type": "dict",
    "options": {"project": {"type": "str"}, "api_key": {"type": "str", "no_log": True}, "endpoint": {"type": "str"}},
}

CLUSTER: Json = {"type": "dict", "options": {"spec_file": {"type": "path"}}}
