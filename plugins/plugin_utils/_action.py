"""Lets a role give a module all its options as one dict.

Templating a task's whole arguments makes Ansible warn, and `module_defaults` in a role would hide the play's own.
"""

from __future__ import annotations

from typing import Any

from ._progress import ProgressRelay


class ModuleAction(ProgressRelay):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Any:
        options = self._task.args.pop("__options", {})
        self._task.args.update({name: value for name, value in options.items() if value not in (None, "")})
        return super().run(tmp, task_vars)
