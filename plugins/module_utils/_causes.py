"""Every `cause` that a finding can have. The identifiers are public and stable."""

from __future__ import annotations

from typing import NamedTuple


class Cause(NamedTuple):
    stage: str
    title: str
    fix: str


_BY_STAGE: dict[str, dict[str, tuple[str, str]]] = {
    "input": {
        "invalid_option": ("Invalid option", "Correct the option and run again."),
        "unusual_setting": ("Unusual setting", "Check that this is what you meant."),
        "unknown_chart_value": ("The chart has no such value", "Correct the key; Helm would ignore it silently."),
        "missing_dependency": ("Something is not installed", "Install it where the task runs."),
        "needs_consent": ("Refused", "Wait until nothing there matters, or set allow_disruption: true."),
        "no_nodes_matched": ("No node was selected", "Give a node_selector, or install the driver first."),
        "check_skipped": (
            "A check was skipped",
            "Nothing is blocked. Grant the right, if one is named, to have it run.",
        ),
        "interrupted": ("Interrupted", "Run again to finish the job."),
        "timed_out": ("Timed out", "Run again to go on waiting, or raise wait_timeout."),
    },
    "connection": {
        "invalid_kubeconfig": ("The kubeconfig is unusable", "Check `kubeconfig` and `context` with kubectl."),
        "wrong_cluster": ("Wrong cluster", "Leave kubeconfig and context out, or name this cluster's own."),
        "api_unreachable": ("The API cannot be reached", "Check the address, the route or proxy, and the CA."),
        "credentials_rejected": ("The credentials are wrong or expired", "Log in again, or give a fresh credential."),
        "permission_denied": ("Permission denied", "Grant the right that the message names."),
        "api_error": ("The API refused", "Act on the API's message; if it is a server error, run again."),
    },
    "cloud": {
        "cluster_not_found": ("No such cluster", "Check the name and place, or create it with gpu_cluster."),
        "gpu_not_offered": ("Not offered there", "Choose zones that offer it."),
        "quota_exceeded": ("Not enough quota", "Ask for more quota, or lower the pool's size or maximum."),
        "out_of_stock": (
            "The cloud is out of these GPUs",
            "Try another zone, a reservation or flex start. A pool left in error must be removed with state: absent.",
        ),
        "operation_failed": ("The cloud operation failed", "Act on the cloud's message, then run again."),
        "pool_in_error": (
            "The pool is in an error state",
            "Remove the cause and let the cloud retry, or remove the pool with state: absent and create it again.",
        ),
        "change_not_kept": (
            "A change did not take",
            "Write the value as the server returns it, or find who reverts it.",
        ),
        "scale_up_failed": ("The autoscaler adds no node", "Check the pool's quota, stock and maximum."),
    },
    "release": {
        "helm_failed": ("Helm failed", "Act on Helm's message, then run again."),
        "operator_conflict": (
            "One operator release cannot serve these nodes",
            "Give the pools one way to get a driver.",
        ),
        "left_alone": ("Left alone", "Change it with the tool that owns it."),
        "applies_to_new_nodes": (
            "The new driver version reaches only new nodes",
            "Recreate the nodes, for instance by a pool upgrade, to move them to it.",
        ),
    },
    "node": {
        "no_gpu_nodes": (
            "There is no GPU node",
            "Add a GPU pool, or check node_selector. If GPUs exist, install the driver.",
        ),
        "nodes_missing": (
            "Nodes are missing",
            "Look at the pool in the cloud: stock, quota, or nodes that fail to join.",
        ),
        "node_not_ready": ("The node is not Ready", "Look at the kubelet and the kernel log, or replace the node."),
        "untested": ("Not tested", "Test again when it is free, or list the reason in allow_untested."),
    },
    "admission": {
        "pod_security_refused": (
            "Pod Security refuses the pods",
            "Label the namespace pod-security.kubernetes.io/enforce=privileged, or use another namespace.",
        ),
        "priority_quota_missing": (
            "No quota admits system-critical pods",
            "Create a ResourceQuota in the namespace for the system-node-critical and system-cluster-critical classes.",
        ),
        "pod_refused": ("The cluster refuses the pods", "Satisfy the quota or policy named, or use another namespace."),
    },
    "scheduling": {
        "taint_not_tolerated": (
            "A taint keeps GPU software off the node",
            "Run gpu_driver_install again, or add the toleration.",
        ),
        "pod_unschedulable": ("A pod cannot be scheduled", "Make room, or fix what the scheduler names."),
    },
    "image": {
        "image_pull_failed": (
            "An image cannot be pulled",
            "Check the image's name, the pull secret and the route to its registry.",
        ),
        "no_driver_image": (
            "There is no driver image for this version and OS",
            "Choose a driver_version built for the OS, or put the driver in the node image and set host_driver: true.",
        ),
    },
    "driver": {
        "no_driver": (
            "Nothing provides GPUs",
            "Run gpu_driver_install; if the provider owns the driver, check the pool's driver setting.",
        ),
        "kernel_headers_missing": (
            "The driver has no headers for this kernel",
            "Use the distribution's stock kernel, a repository with its headers (driver.repoConfig), or a host driver.",
        ),
        "secure_boot": ("Secure Boot rejects the driver", "Use a signed driver, or nodes without Secure Boot."),
        "driver_in_use": (
            "Another driver is loaded and in use",
            "If the node image has a driver, set host_driver: true. Otherwise stop its GPU processes or reboot it.",
        ),
        "driver_packages_unreachable": (
            "The driver cannot download its build packages",
            "Point driver.repoConfig at a package mirror, or use a precompiled or host driver.",
        ),
        "driver_unsupported_gpu": ("This driver cannot run the GPU", "Set a driver_version that supports the model."),
        "driver_upgrade_failed": (
            "The driver upgrade failed",
            "Clear what blocks it, then label the node nvidia.com/gpu-driver-upgrade-state=upgrade-required.",
        ),
    },
    "toolkit": {
        "containerd_socket_wrong": (
            "The toolkit cannot reach containerd",
            "Set CONTAINERD_SOCKET and CONTAINERD_CONFIG in the chart value toolkit.env.",
        ),
        "runtime_not_configured": (
            "The node has no NVIDIA container runtime",
            "Look at the container toolkit pod on the node, or at the runtime in the node image.",
        ),
    },
    "device_plugin": {
        "two_device_plugins": (
            "Two device plugins share a node",
            "Keep one. To keep the operator off a pool, give it the label nvidia.com/gpu.deploy.operands=false.",
        ),
        "component_failing": ("A GPU component does not come up", "Read the rest of its log with kubectl."),
    },
    "allocatable": {
        "gpus_missing": (
            "GPUs are missing",
            "Look for Xid errors in the device plugin's log, then restart the plugin or replace the node.",
        ),
    },
    "workload": {
        "driver_too_old": (
            "The image's CUDA does not find a driver that is new enough",
            "Use a newer driver or an older image. If the driver is new enough, the NVIDIA runtime was not used.",
        ),
        "fabric_manager_missing": (
            "Fabric Manager is not running",
            "Install and start the version that matches the driver.",
        ),
        "gpu_not_visible": ("The container sees no GPU", "Check the container toolkit and the node's runtime class."),
        "test_failed": ("The CUDA test failed", "Read the output; if other nodes pass, replace this one."),
        "output_missing": ("The test ended without the expected output", "Check `image`, `command` and `expect`."),
    },
}

CAUSES = {name: Cause(stage, *texts) for stage, causes in _BY_STAGE.items() for name, texts in causes.items()}
