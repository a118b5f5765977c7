from __future__ import annotations

DOCUMENTATION = r"""
name: _connection
short_description: The connection options that the host's variables stand for
description: Private to this collection's roles.
author: The gpuready.k8s maintainers (!UNKNOWN)
"""

from typing import Any

from ..plugin_utils._variables import CONNECTION_VARIABLES, PLAYBOOK_PROVIDER, VariablesLookup, connection_options


class LookupModule(VariablesLookup):
    def run(self, terms: list[Any], variables: Any = None, **_options: Any) -> list[Any]:
        values = self.values(CONNECTION_VARIABLES, variables)
        return [connection_options(values, values.get(PLAYBOOK_PROVIDER))]
