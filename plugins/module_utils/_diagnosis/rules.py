"""What messages and logs mean. The first rule that matches wins."""

from __future__ import annotations

import re
from dataclasses import dataclass

_TELLING = re.compile(r"error|fail|fatal|panic|cannot|could not|unable|denied", re.I)
_TELLING_LINES = 4
_LONGEST_LINE = 800


@dataclass(frozen=True)
class Rule:
    cause: str
    pattern: str
    final: bool = True  # False: this also shows during a healthy install, or can heal by itself


_PULL = r"(ErrImagePull|ImagePullBackOff)"
_GONE = r"(not found|manifest unknown|no match for platform)"
RULES = (
    Rule("pod_security_refused", r"violates PodSecurity"),
    Rule("priority_quota_missing", r"insufficient quota to match these scopes"),
    Rule("no_driver_image", rf"{_PULL}.*/driver:.*{_GONE}"),
    Rule("image_pull_failed", rf"InvalidImageName|ErrImageNeverPull|{_PULL}.*({_GONE}|unauthorized|denied|forbidden)"),
    Rule("image_pull_failed", _PULL, final=False),
    Rule(
        "kernel_headers_missing",
        r"could not resolve linux kernel version|unable to (find|locate).*(kernel|linux).(source|headers)",
    ),
    Rule(
        "secure_boot", r"loading of unsigned module is rejected|key was rejected by service|required key not available"
    ),
    Rule(
        "driver_unsupported_gpu",
        r"supported through the NVIDIA .*legacy drivers|not supported by (open nvidia|the nvidia)",
    ),
    Rule("driver_in_use", r"could not unload nvidia driver|driver is in use", final=False),
    Rule("driver_packages_unreachable", r"failed to fetch|failed to download metadata for repo", final=False),
    Rule("containerd_socket_wrong", r"containerd\.sock: connect: no such file"),
    Rule("runtime_not_configured", r"no runtime for \S+ is configured", final=False),
    Rule("fabric_manager_missing", r"system not yet initialized", final=False),
    Rule(
        "driver_too_old",
        r"driver version is insufficient|forward compatibility was attempted|unsatisfied condition: cuda",
    ),
    Rule(
        "gpu_not_visible", r"no CUDA-capable device|failed to initialize NVML|libcuda\.so\S*: cannot open", final=False
    ),
)


def explain(text: str) -> tuple[Rule | None, str]:
    """The rule that `text` meets, and its most telling lines."""
    lines = [line.strip()[:_LONGEST_LINE] for line in text.splitlines() if line.strip()]
    for rule in RULES:
        if line := next((line for line in lines if re.search(rule.pattern, line, re.I)), None):
            return rule, line
    telling = [line for line in lines if _TELLING.search(line)] or lines
    return None, " | ".join(telling[-_TELLING_LINES:])
