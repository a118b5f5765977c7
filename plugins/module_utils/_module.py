"""The boundary with Ansible: tidy the input, run one job, report its outcome."""

from __future__ import annotations

import json
import math
import signal
from collections.abc import Callable, Mapping

from ansible.module_utils.basic import AnsibleModule

from ._connection import CONNECTION_OPTIONS, Connection
from ._documents import Json
from ._errors import GpuReadyError, raise_errors
from ._findings import Finding, errors, grouped, invalid
from ._input import misread_numbers, tidied
from ._limits import oversized, too_many_secrets
from ._run import Run
from ._secrets import masked, secrets_among, secrets_in
from ._wait import limit_requests

Job = Callable[[Json, Connection, Run], None]


class _Module(AnsibleModule):
    params: Json

    def _load_params(self) -> None:
        super()._load_params()
        self.refuse_oversized()
        self.misread = misread_numbers(self.params, self.argument_spec)
        self.params = tidied(self.params, self.argument_spec)
        if isinstance(self.params.get("kubeconfig"), dict):
            # As one text it is masked whole; a login plugin's arguments can hold anything.
            self.params["kubeconfig"] = json.dumps(self.params["kubeconfig"])
        self.no_log_values.update(secrets_among(self.params))

    # From ansible-core 2.22, nothing reads no_log_values, and a registered result keeps even no_log options' values.
    def _return_formatted(self, result: Json) -> None:
        self.params = masked(self.params, self.no_log_values)
        super()._return_formatted(masked(result, self.no_log_values))

    def _log_invocation(self) -> None:
        """The system log would get the secrets inside options."""

    def refuse_oversized(self) -> None:
        if findings := oversized(self.params) or too_many_secrets(secrets_among(self.params)):
            # Ansible would echo them, and they are too large to search for secrets.
            self.params = {}
            results = [finding.as_result() for finding in findings]
            self.fail_json(msg=str(GpuReadyError(*findings)), changed=False, findings=results)


def run_module(options: Mapping[str, Json], job: Job) -> None:
    module = _Module(argument_spec={**CONNECTION_OPTIONS, **options}, supports_check_mode=True)
    # An option that came as JSON text shows its parts only now.
    module.refuse_oversized()
    module.no_log_values.update(secrets_among(module.params))
    run = Run(check_mode=module.check_mode)
    # A cancelled job unwinds like Ctrl-C, so that it cleans up after itself.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        raise_errors(module.misread)
        if module.params.get("wait_timeout", 1) < 1:
            raise GpuReadyError(invalid("wait_timeout must be at least 1 second"))
        limit_requests(module.params.get("wait_timeout", math.inf))
        job(module.params, Connection(module.params), run)
    except GpuReadyError as error:
        run.findings += error.findings
    except KeyboardInterrupt:
        run.findings.append(Finding("interrupted", "the task was stopped by a signal"))

    findings = grouped(run.findings)
    for finding in (*(finding for finding in findings if finding.severity == "warning"), *run.observed):
        module.warn(masked(str(finding), module.no_log_values))
    result = {
        **run.result,
        "changed": run.changed,
        "findings": [finding.as_result() for finding in (*run.observed, *findings)],
    }
    if run.changed and module._diff:
        # What was read back from the cluster can hold secrets that this task was never given.
        module.no_log_values.update(secrets_in([run.before, run.after]))
        result["diff"] = {"before": run.before, "after": run.after}
    if errors(findings):
        module.fail_json(msg=str(GpuReadyError(*findings)), **result)
    module.exit_json(**result)
