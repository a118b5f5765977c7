"""The base of this collection's private lookups."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ansible.plugins.loader import lookup_loader
from ansible.plugins.lookup import LookupBase

from ..module_utils._documents import Json

# Set by the playbooks that are named after a provider.
PLAYBOOK_PROVIDER = "__gpu_playbook_provider"


class VariablesLookup(LookupBase):
    def values(self, names: Iterable[str], variables: Any) -> Json:
        """Those that are set, templated. One that refers to something undefined is an error, not an omission."""
        present = [name for name in (*names, PLAYBOOK_PROVIDER) if name in variables]
        reader = lookup_loader.get("ansible.builtin.vars", loader=self._loader, templar=self._templar)
        return dict(zip(present, reader.run(present, variables), strict=True))
