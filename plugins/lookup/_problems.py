from __future__ import annotations

DOCUMENTATION = r"""
name: _problems
short_description: Mistakes in the host's variables that no single module can see
description: Private to this collection's playbooks.
author: The gpuready.k8s maintainers (!UNKNOWN)
"""

from typing import Any

from ..plugin_utils._preflight import VARIABLES, problems
from ..plugin_utils._variables import PLAYBOOK_PROVIDER, VariablesLookup


class LookupModule(VariablesLookup):
    def run(self, terms: list[Any], variables: Any = None, **_options: Any) -> list[Any]:
        host = variables["inventory_hostname"]
        values = self.values(VARIABLES, variables)
        hosts = {name: variables["hostvars"][name] for name in variables["ansible_play_hosts_all"]} | {host: values}
        names = [name for name in variables if name.startswith("gpu_")]
        return list(problems(host, hosts, names, values.get(PLAYBOOK_PROVIDER), will_test=_will_test(variables)))


def _will_test(variables: Any) -> bool:
    chosen = {"all", "smoke_test"} & set(variables["ansible_run_tags"])
    return "__gpu_is_site" in variables and bool(chosen) and "smoke_test" not in variables["ansible_skip_tags"]
