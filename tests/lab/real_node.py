"""A real kubelet and containerd for a lab control plane. Only inside `sandbox`."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from .device_plugin import device_plugin
from .images import shell_image
from .programs import program, running, until
from .sandbox import CNI_DIR, MARK

NODE = "localhost"
STATE = Path("/run/lab")
SOCKET = Path("/run/containerd/containerd.sock")
CONTAINERD = f"""
version = 2
root = "{STATE}/root"
state = "{STATE}/state"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "lab.invalid/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {{ bin_dir = "{CNI_DIR}", conf_dir = "{STATE}/cni" }}
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "healthzPort": 0,
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "containerRuntimeEndpoint": f"unix://{SOCKET}",
    "nodeStatusUpdateFrequency": "1s",
    # The rest keeps it from managing a host that is not its own.
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "evictionHard": {"memory.available": "1Mi"},
    "failSwapOn": False,
    "featureGates": {"KubeletInUserNamespace": True},
    "imageGCHighThresholdPercent": 100,
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
    "resolvConf": "",
}


def load_image(archive):
    command = ["ctr", "--namespace=k8s.io", "images", "import", "-"]
    subprocess.run(command, input=archive, stdout=subprocess.DEVNULL, check=True)


def add_image(name, script):
    """An image whose entry point runs `script` in BusyBox's shell. Returns its reference."""
    load_image(shell_image([reference := f"lab.invalid/{name}:1"], script))
    return reference


@contextmanager
def real_kubelet(name, number, kubeconfig, logs):
    """It listens on 127.0.0.`number`, which must be the address of `name`."""
    if MARK not in os.environ:
        raise RuntimeError("a real kubelet runs only under `make kubelet`")
    plugin = {"type": "ptp", "ipam": {"type": "host-local", "subnet": f"10.244.{number}.0/24"}}
    (STATE / "cni").mkdir(parents=True)
    for file, content in {
        "containerd.toml": CONTAINERD,
        "cni/lab.conflist": json.dumps({"cniVersion": "0.4.0", "name": "lab", "plugins": [plugin]}),
        "kubelet.json": json.dumps({**KUBELET, "address": f"127.0.0.{number}"}),
    }.items():
        (STATE / file).write_text(content)
    kubelet = [
        program("kubelet"),
        f"--config={STATE}/kubelet.json",
        f"--kubeconfig={kubeconfig}",
        f"--hostname-override={name}",
    ]
    with running(["containerd", f"--config={STATE}/containerd.toml"], logs / f"containerd-{name}.log"):
        until(SOCKET.exists, "containerd")
        add_image("pause", "exec sleep 86400")
        with running(kubelet, logs / f"kubelet-{name}.log"):
            yield


@contextmanager
def real_node(plane, gpus):
    with real_kubelet(NODE, 1, plane.lab_kubeconfig, plane.folder):
        until(lambda: plane.api.get("nodes", NODE), "the kubelet")
        with device_plugin(gpus):
            until(lambda: is_up(plane.api.get("nodes", NODE)["status"], gpus), "the node's GPUs")
            yield


def is_up(status, gpus):
    ready = any(entry["type"] == "Ready" and entry["status"] == "True" for entry in status["conditions"])
    return ready and status["allocatable"].get("nvidia.com/gpu") == str(gpus)
