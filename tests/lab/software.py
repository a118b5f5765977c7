"""What each container does on a simulated machine. Nothing works unless what it depends on really runs there.

Messages are those of public failure reports. Images named `lab/...` are for tests: `job` runs for ever, `silent` prints
nothing, and `missing` cannot be pulled.
"""

from dataclasses import dataclass, field

GKE_DRIVER_DIR = "/home/kubernetes/bin/nvidia"
OPERATOR_DRIVER_DIR = "/run/nvidia/driver"
RANCHER_SOCKET = "/run/k3s/containerd/containerd.sock"
CUDA_OF_BRANCH = {"550": "12.4", "570": "12.8", "580": "13.0"}
NO_LIBRARIES = (
    "Failed to allocate device vector A (error code CUDA driver version is insufficient for CUDA runtime version)!"
)


@dataclass(frozen=True)
class State:
    kind: str  # up, blocked, waiting or exited
    text: str = ""  # the log, or why it waits
    reason: str = ""
    code: int = 0


UP, BLOCKED = State("up"), State("blocked")


def crash(log):
    return State("exited", log, "Error", 1)


@dataclass
class Host:
    """What the pods on one machine have brought about so far."""

    machine: object
    node_labels: dict
    operator_driver: str | None = None
    toolkit: bool = False
    plugins: set = field(default_factory=set)
    new_labels: dict = field(default_factory=dict)

    @property
    def driver(self):
        return self.machine.host_driver or self.machine.installed_driver or self.operator_driver

    @property
    def has_nvidia_runtime(self):
        return self.toolkit or self.machine.host_toolkit


def environment(container):
    return {variable["name"]: variable.get("value") for variable in container.get("env", [])}


def run(host, pod, container):
    machine, name = host.machine, container["name"]
    if problem := pull_problem(machine, container):
        return problem
    if name in machine.stalls:
        return BLOCKED
    if name in machine.crashes:
        return crash(machine.crashes[name])
    if behaviour := BEHAVIOURS.get(name):
        return behaviour(host, container)
    if name == "worker" and "node-feature-discovery" in container["image"]:
        return discovery(host)
    if container["image"].startswith("lab/job") or pod["spec"]["restartPolicy"] == "Always":
        return UP
    return (
        cuda_sample(host, pod, container)
        if "cuda-sample" in container["image"]
        else State("exited", reason="Completed")
    )


def pull_problem(machine, container):
    image = container["image"]
    if error := machine.pull_errors.get(container["name"]):
        return State("waiting", f'failed to pull and unpack image "{image}": {error}', "ErrImagePull")
    baked_in = {"cos": "cos-nvidia-installer:fixed", "ubuntu": "gke-nvidia-installer:fixed"}.get(machine.os)
    if container.get("imagePullPolicy") == "Never" and image != baked_in:
        return State(
            "waiting", f'Container image "{image}" is not present with pull policy of Never', "ErrImageNeverPull"
        )
    no_such_driver = "/driver:" in image and ("-ubuntu" not in image or ":999" in image)
    if no_such_driver or image.startswith("lab/missing") or (image.endswith(":fixed") and image != baked_in):
        return State("waiting", f'failed to pull and unpack image "{image}": {image}: not found', "ErrImagePull")
    return None


def discovery(host):
    host.new_labels["feature.node.kubernetes.io/system-os_release.ID"] = host.machine.os
    if host.machine.gpus:
        host.new_labels["feature.node.kubernetes.io/pci-10de.present"] = "true"
    return UP


def google_installer(host, container):
    mounts = {mount["mountPath"] for mount in container.get("volumeMounts", [])}
    needed = {"/dev", "/root", "/usr/local/nvidia" if host.machine.os == "cos" else "/boot"}
    if not (container.get("securityContext", {}).get("privileged") and needed <= mounts):
        return crash("cannot reach the host")
    variables = environment(container)
    version = variables.get("NVIDIA_DRIVER_VERSION") or variables.get("WANTED_DRIVER") or "default"
    if version.startswith("999"):
        return crash(f"E0101 install.go: failed to download driver {version}: HTTP 404")
    host.machine.installed_driver = host.machine.installed_driver or version
    return UP


def partitioner(host, _container):
    host.machine.partitioned = True
    return UP


def gke_plugin(host, _container):
    if managed := host.node_labels.get("cloud.google.com/gke-gpu-driver-version"):
        host.machine.installed_driver, host.machine.partitioned = host.machine.installed_driver or managed, True
    if not host.driver or (host.machine.mig_slices > 1 and not host.machine.partitioned):
        return BLOCKED
    host.plugins.add("gke")
    return UP


def operator_driver(host, container):
    version = container["image"].rpartition(":")[2].partition("-")[0]
    if host.machine.host_driver or host.machine.installed_driver:
        return crash("Could not unload NVIDIA driver kernel modules, driver is in use")
    if host.machine.is_legacy and int(version[:3]) > 580:
        return crash(
            "NVRM: The NVIDIA GPU installed in this system is supported through the NVIDIA 580.xx Legacy drivers."
        )
    host.operator_driver = version
    return UP


def driver_validation(host, container):
    found = {GKE_DRIVER_DIR: host.machine.installed_driver, OPERATOR_DRIVER_DIR: host.operator_driver}
    return UP if host.machine.host_driver or found.get(environment(container)["DRIVER_INSTALL_DIR"]) else BLOCKED


def toolkit(host, container):
    on_rancher = any(mark in host.machine.kubelet for mark in ("+k3s", "+rke2"))
    if on_rancher and environment(container).get("CONTAINERD_SOCKET") != RANCHER_SOCKET:
        return crash("Error signaling containerd: dial unix /run/containerd.sock: connect: no such file or directory")
    host.toolkit = True
    return UP


def toolkit_validation(host, _container):
    return UP if host.driver and host.has_nvidia_runtime else BLOCKED


def cuda_validation(host, container):
    if (
        host.machine.is_legacy
        and ":v26.7" in container["image"]
        and environment(container).get("WITH_WORKLOAD") != "false"
    ):
        return crash(
            "Failed to allocate device vector A (error code CUDA-capable device(s) is/are busy or unavailable)!"
        )
    return UP


def device_plugin(host, _container):
    if not (host.driver and host.machine.gpus):
        return crash("Failed to initialize NVML: could not load NVML library")
    host.plugins.add("nvidia")
    return UP


def feature_discovery(host, _container):
    machine = host.machine
    facts = {
        "gpu.product": machine.product,
        "gpu.count": machine.gpus * machine.mig_slices,
        "gpu.replicas": machine.clients,
        "cuda.driver-version.full": host.driver,
        **({"cuda.runtime-version.full": cuda} if (cuda := CUDA_OF_BRANCH.get(str(host.driver)[:3])) else {}),
    }
    host.new_labels |= {f"nvidia.com/{name}": str(value) for name, value in facts.items()}
    return UP


def cuda_sample(host, pod, container):
    if host.machine.resource not in container["resources"].get("limits", {}):
        return crash("Failed to allocate device vector A (error code no CUDA-capable device is detected)!")
    if "gke" in host.plugins:
        has_libraries = "/usr/local/nvidia/lib64" in environment(container).get("LD_LIBRARY_PATH", "").split(":")
    else:
        has_libraries = host.machine.host_toolkit or pod["spec"].get("runtimeClassName") == "nvidia"
    if not has_libraries:
        return crash(NO_LIBRARIES)
    if host.node_labels.get("cloud.google.com/gke-gpu-sharing-strategy") == "mps" and not pod["spec"].get("hostIPC"):
        return crash("MPS client failed to connect to the MPS control daemon")
    return State("exited", "[Vector addition of 50000 elements]\nTest PASSED\nDone\n", "Completed")


BEHAVIOURS = {
    "nvidia-driver-installer": google_installer,
    "partition-gpus": partitioner,
    "nvidia-gpu-device-plugin": gke_plugin,
    "nvidia-driver-ctr": operator_driver,
    "driver-validation": driver_validation,
    "nvidia-container-toolkit-ctr": toolkit,
    "toolkit-validation": toolkit_validation,
    "cuda-validation": cuda_validation,
    "plugin-validation": lambda host, _container: UP if host.plugins else BLOCKED,
    "nvidia-device-plugin": device_plugin,
    "nvidia-device-plugin-ctr": device_plugin,
    "gpu-feature-discovery": feature_discovery,
}
