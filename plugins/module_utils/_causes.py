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
        "task_failed": ("A task failed", "Act on its message, then run again."),
        "report_not_written": ("The report cannot be written", "Give a folder that can be created and written to."),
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
        "cluster_not_found": (
            "No such cluster",
            "Check the name and place, or create it with gpu_cluster_settings or gpu_cluster.",
        ),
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
        "release_stuck": (
            "The operator's Helm release is stuck",
            "Run gpu_driver_install again, or `helm rollback`; uninstall it if no revision was ever deployed.",
        ),
        "crd_outdated": (
            "The CRDs do not match the operator",
            "Apply the chart's crds folder, which Helm never upgrades, or run gpu_driver_install.",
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
        "node_lost_after_driver": (
            "The node went down after its driver started",
            "Read its console log. If nouveau is loaded, blacklist it in the node image and reboot.",
        ),
        "still_starting": ("Still starting", "Look again in a few minutes; building a driver can take twenty."),
        "disk_full": ("The node's disk is full", "Free space, or raise the pool's disk_size_gb; GPU images are large."),
        "out_of_memory": ("A container ran out of memory", "Raise its memory limit, or use a larger machine."),
        "open_files_exhausted": (
            "The node is out of file handles or inotify watches",
            "Raise fs.inotify.max_user_instances and fs.inotify.max_user_watches on the node.",
        ),
        "pod_network_broken": (
            "The pod gets no network",
            "Repair the network plugin on the node, or free pod addresses.",
        ),
        "api_unreachable_from_pod": (
            "A GPU component cannot reach a cluster service",
            "Check cluster DNS, kube-proxy, network policies and NO_PROXY on the node.",
        ),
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
        "gpu_node_untainted": (
            "Pods that need no GPU can fill the node",
            "Taint it nvidia.com/gpu=present:NoSchedule with gpu_node_taint, once GPU pods tolerate that.",
        ),
        "resource_not_offered": (
            "Pods ask for a GPU resource that no node offers",
            "Ask for a name that is offered. For gpu.shared, set renameByDefault under sharing.timeSlicing.",
        ),
        "config_missing": (
            "A pod lacks a ConfigMap, Secret or host path",
            "Create what the message names, or correct the value.",
        ),
        "pod_unschedulable": ("A pod cannot be scheduled", "Make room, or fix what the scheduler names."),
    },
    "image": {
        "image_pull_failed": (
            "An image cannot be pulled",
            "Check the image's name, the pull secret and the route to its registry.",
        ),
        "wrong_architecture": (
            "The image is for another CPU architecture",
            "Use, or mirror, the image for the node's architecture.",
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
        "driver_version_unavailable": (
            "The installer cannot get this driver version",
            "Choose a driver_version that is published for the node's OS release, such as default.",
        ),
        "driver_build_failed": (
            "The driver does not compile for this kernel",
            "Use a newer driver_version, a kernel that the driver supports, or a precompiled driver.",
        ),
        "driver_load_failed": (
            "The kernel does not load the driver",
            "Read dmesg on the node: it tells Secure Boot, nouveau, a missing module and an unsupported GPU apart.",
        ),
        "wrong_kernel_module_type": (
            "The GPU needs the other kind of kernel module",
            "Set the chart value driver.kernelModuleType: open from Blackwell on, proprietary before Turing.",
        ),
        "gpu_held_by_other_driver": (
            "nouveau or vfio holds the GPU",
            "Blacklist nouveau, or unbind vfio-pci, in the node image, and reboot.",
        ),
        "driver_version_mismatch": (
            "The driver's libraries and kernel module differ in version",
            "Reboot the node, keep one driver on it, and turn off unattended driver upgrades.",
        ),
        "driver_not_found": (
            "The GPU software finds no driver on the node",
            "Install one, or drop host_driver. If it is there, set the chart value hostPaths.driverInstallDir to it.",
        ),
        "device_links_failed": (
            "The validator cannot create the /dev/char links",
            "Upgrade the operator, or set DISABLE_DEV_CHAR_SYMLINK_CREATION=true in validator.driver.env.",
        ),
        "vgpu_unlicensed": (
            "The vGPU has no licence",
            "Correct the licence token in driver.licensingConfig and the route to its server.",
        ),
        "mixed_drivers": (
            "Alike nodes run different drivers",
            "Finish the upgrade, or recreate the nodes that differ.",
        ),
        "driver_upgrade_blocked": (
            "Running pods keep the old driver loaded",
            "Stop the node's GPU pods, or relax their disruption budget; failing that, reboot the node.",
        ),
        "driver_upgrade_stuck": (
            "The driver upgrade does not advance",
            "Run gpu_driver_install again, or free the node that is furthest along of its GPU pods.",
        ),
        "eviction_blocked": ("GPU pods cannot be evicted", "Stop those pods, or relax their disruption budget."),
        "driver_upgrade_stopped": (
            "The driver upgrade was stopped",
            "Remove the cause and run again to resume, or name the old driver_version to roll back.",
        ),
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
        "runtime_config_unreadable": (
            "The toolkit cannot edit the runtime's configuration",
            "Check CONTAINERD_CONFIG in toolkit.env; containerd 2 needs a recent toolkit.",
        ),
        "toolkit_incompatible": (
            "The toolkit does not suit the node's OS",
            "Set toolkit.version to a build for this OS, or use the node image's own toolkit.",
        ),
        "runtime_hook_failed": (
            "NVIDIA's runtime cannot put the GPU into a container",
            "Run `nvidia-container-cli info` on the node. If it fails, repair the driver; if not, upgrade the toolkit.",
        ),
        "cdi_device_unknown": (
            "The runtime cannot resolve the GPU's CDI name",
            "Restart the toolkit pod to write the CDI files again. On containerd 1.6 set cdi.enabled: false.",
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
        "plugin_sees_no_gpu": (
            "The device plugin cannot reach the driver",
            "If nvidia-smi works on the node, run the plugin with runtimeClassName: nvidia; if not, install a driver.",
        ),
        "plugin_config_invalid": (
            "The device plugin rejects its configuration",
            "Correct its ConfigMap, or the node's label nvidia.com/device-plugin.config, and restart the plugin.",
        ),
        "plugin_lacks_privileges": (
            "The device plugin may not read the GPUs",
            "Run it privileged; with MIG, also set NVIDIA_MIG_MONITOR_DEVICES=all.",
        ),
        "plugin_cannot_register": (
            "The device plugin cannot reach the kubelet",
            "Mount the kubelet's real device-plugins folder; some distributions move it.",
        ),
        "mig_config_failed": (
            "The MIG layout was not applied",
            "Check the profile, and stop GPU jobs. In a VM, reboot, or set WITH_REBOOT=true in migManager.env.",
        ),
        "mig_layout_invalid": (
            "The MIG layout does not suit the MIG strategy",
            "Give every GPU of the node the same profile, or set mig.strategy: mixed.",
        ),
        "mps_unreachable": (
            "The MPS daemon cannot be reached",
            "Check the MPS control daemon; on GKE, pods need hostIPC: true.",
        ),
        "component_failing": ("A GPU component does not come up", "Read the rest of its log with kubectl."),
    },
    "allocatable": {
        "gpu_xid_error": (
            "The device plugin withdrew a GPU after an Xid error",
            "Reset the GPU, then restart the plugin, which never takes one back. If it recurs, replace the node.",
        ),
        "gpu_hardware_fault": (
            "A GPU does not answer or is faulty",
            "Power-cycle the node; if it recurs, replace it. In a VM, check the GPU's passthrough settings.",
        ),
        "sharing_not_applied": (
            "The node offers whole GPUs, not shares",
            "Restart the device plugin, which does not watch its ConfigMap, and check that it is given that file.",
        ),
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
        "driver_not_injected": (
            "The driver is new enough, but did not reach the container",
            "Set runtimeClassName: nvidia on the pod, or make NVIDIA's runtime the default.",
        ),
        "image_lacks_gpu_code": (
            "The image has no code for this GPU",
            "Use an image built for the model. CUDA 13, and so operator 26.7, leaves out Volta and older.",
        ),
        "gpu_unavailable": (
            "CUDA cannot open the GPU",
            "See in nvidia-smi if a process holds it exclusively, a reset is due, or a vGPU lacks a licence.",
        ),
        "gpu_access_lost": (
            "A container has lost its GPU",
            "Recreate the pod. A systemd reload does this; CDI or /dev/char links prevent it.",
        ),
        "gpus_taken": (
            "The kubelet had no free GPU for a pod",
            "Create the pod again once the plugin is Ready, and let the scheduler place it rather than nodeName.",
        ),
        "gpu_held_idle": ("A crashing pod holds GPUs", "Repair or delete the pod to free them."),
        "gpu_not_visible": ("The container sees no GPU", "Check the container toolkit and the node's runtime class."),
        "test_failed": ("The CUDA test failed", "Read the output; if other nodes pass, replace this one."),
        "output_missing": ("The test ended without the expected output", "Check `image`, `command` and `expect`."),
    },
}

CAUSES = {name: Cause(stage, *texts) for stage, causes in _BY_STAGE.items() for name, texts in causes.items()}
