"""What every module's action does for the roles and playbooks, above all taking the options as one dict.

Templating a task's whole arguments makes Ansible warn, and `module_defaults` in a role would hide the play's own.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ._progress import ProgressRelay

_OWN_PLAYBOOKS = Path(__file__).resolve().parents[2] / "playbooks"


class ModuleAction(ProgressRelay):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Any:
        options = self._task.args.pop("__options", {})
        self._task.args.update({name: value for name, value in options.items() if value not in (None, "")})
        folder = self._loader.get_basedir()
        # A relative path is taken from the playbook's folder, and no user means that of the collection's playbooks.
        if Path(folder).resolve() == _OWN_PLAYBOOKS:
            self._loader.set_basedir(str(Path.cwd()))
        try:
            return super().run(tmp, task_vars)
        finally:
            self._loader.set_basedir(folder)
