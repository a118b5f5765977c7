"""Argument specs of the options that only Google Distributed Cloud has."""

from __future__ import annotations

from ..._documents import Json

CONNECTION: Json = {
    "type": "dict",
    "options": {
        "management_kubeconfig": {"type": "path"},
        "management_context": {"type": "str"},
        "namespace": {"type": "str", "default": "platform"},
    },
}
