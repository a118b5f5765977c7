"""A real kubelet and containerd for a lab control plane. Only inside `sandbox`."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path

from .device_plugin import device_plugin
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
NETWORK = {
    "cniVersion": "0.4.0",
    "name": "lab",
    "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}],
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": "127.0.0.1",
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


def archive(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def add_image(name, script):
    """An image whose entry point runs `script` in BusyBox's shell. Returns its reference."""
    reference, busybox = f"lab.invalid/{name}:1", Path(shutil.which("busybox")).read_bytes()
    layer = archive({"bin/sh": busybox, "bin/sleep": busybox})
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
        "os": "linux",
        "config": {"Entrypoint": ["/bin/sh", "-c", script], "Env": ["PATH=/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config", "RepoTags": [reference], "Layers": ["layer"]}]
    image = archive(
        {"layer": layer, "config": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    )
    subprocess.run(
        ["ctr", "--namespace=k8s.io", "images", "import", "-"], input=image, stdout=subprocess.DEVNULL, check=True
    )
    return reference


@contextmanager
def real_node(plane, gpus):
    if MARK not in os.environ:
        raise RuntimeError("a real kubelet runs only under `make kubelet`")
    (STATE / "cni").mkdir(parents=True)
    for name, content in {
        "containerd.toml": CONTAINERD,
        "cni/lab.conflist": json.dumps(NETWORK),
        "kubelet.json": json.dumps(KUBELET),
    }.items():
        (STATE / name).write_text(content)
    kubelet = [
        program("kubelet"),
        f"--config={STATE}/kubelet.json",
        f"--kubeconfig={plane.lab_kubeconfig}",
        f"--hostname-override={NODE}",
    ]
    with running(["containerd", f"--config={STATE}/containerd.toml"], plane.folder / "containerd.log"):
        until(SOCKET.exists, "containerd")
        add_image("pause", "exec sleep 86400")
        with running(kubelet, plane.folder / "kubelet.log"):
            until(lambda: plane.api.get("nodes", NODE), "the kubelet")
            with device_plugin(gpus):
                until(lambda: is_up(plane.api.get("nodes", NODE)["status"], gpus), "the node's GPUs")
                yield


def is_up(status, gpus):
    ready = any(entry["type"] == "Ready" and entry["status"] == "True" for entry in status["conditions"])
    return ready and status["allocatable"].get("nvidia.com/gpu") == str(gpus)
