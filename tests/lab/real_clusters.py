"""Clusters whose pods really run: kind, and the same nodes as kubelets in `sandbox`. Both are furnished alike."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import yaml

from .control_plane import ControlPlane
from .images import python_image, shell_image
from .programs import ROOT, program, running, until
from .real_node import load_image, real_kubelet
from .real_operands import gke_device_plugin, operands
from .sandbox import MARK, mount_node_folders

LAB = Path(__file__).parent
KIND_CONFIG = ROOT / "molecule/kind/files/cluster.yaml"
CLUSTER = yaml.safe_load(KIND_CONFIG.read_text())
PLUGIN_PACKAGES = ("grpc", "proto", "google/protobuf", "google/_upb", "typing_extensions.py")
SCRIPTS = {
    "gke.gcr.io/pause:3.8": "exec sleep 86400",
    # A node's device plugin starts only once one of these two has left its mark there.
    "gke-nvidia-installer:fixed": "echo installer >/root/run/lab-driver/loaded",
    "lab.invalid/driver:1": "echo operator >/driver/loaded && exec sleep 86400",
    "lab.invalid/await-driver:1": "until [ -f /driver/loaded ]; do sleep 0.2; done",
    "lab.invalid/cuda-sample:1": 'case "$NVIDIA_VISIBLE_DEVICES" in GPU-?) echo Test PASSED;; *) exit 3;; esac',
}


def write_images(folder):
    archives = [shell_image([reference], script) for reference, script in SCRIPTS.items()]
    archives.append(python_image(["lab.invalid/device-plugin:1"], LAB / "device_plugin.py", PLUGIN_PACKAGES))
    for number, archive in enumerate(archives):
        (folder / f"image-{number}.tar").write_bytes(archive)
    return images_in(folder)


def images_in(folder):
    return sorted(folder.glob("image-*.tar"))


def kubectl(kubeconfig, *arguments, **options):
    command = [
        program("kubectl"),
        f"--kubeconfig={kubeconfig}",
        f"--cache-dir={Path(kubeconfig).parent}/cache",
        *arguments,
    ]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, **{"check": True, **options}).stdout


def create(kubeconfig, item):
    kubectl(kubeconfig, "create", "--filename=-", input=json.dumps(item))


def act_as_controller(kubeconfig, stopped):
    while not stopped.wait(1):
        # This fails until Helm has defined the kind.
        if found := kubectl(kubeconfig, "get", "clusterpolicy/cluster-policy", "--output=json", check=False):
            for operand in operands(json.loads(found)):
                create(kubeconfig, operand)
            return


def furnished(stack, kubeconfig, folder):
    """With GKE's device plugin, and the operator's stand-in. Returns the scenario's variables."""
    kubectl(kubeconfig, "wait", "nodes", "--all", "--for=condition=Ready", "--timeout=180s")
    create(kubeconfig, gke_device_plugin())
    stopped = threading.Event()
    threading.Thread(target=act_as_controller, args=(kubeconfig, stopped)).start()
    stack.callback(stopped.set)
    chart = shutil.copytree(LAB / "chart", folder / "chart", ignore=shutil.ignore_patterns("templates"))
    (chart / "templates").mkdir()
    shutil.copy(LAB / "real_operator.yaml", chart / "templates")
    values = chart / "values.yaml"
    values.write_text(values.read_text().replace("DEFAULT_DRIVER", "580.126.20"))
    return {"lab_kubeconfig": str(kubeconfig), "lab_charts": str(chart)}


def kind(stack, folder):
    kubeconfig, name = folder / "kubeconfig", f"--name={CLUSTER['name']}"
    subprocess.run(["kind", "create", "cluster", f"--config={KIND_CONFIG}", f"--kubeconfig={kubeconfig}"], check=True)
    stack.callback(subprocess.run, ["kind", "delete", "cluster", name, f"--kubeconfig={kubeconfig}"], check=True)
    for archive in write_images(folder):
        subprocess.run(["kind", "load", "image-archive", archive, name], check=True)
    return furnished(stack, kubeconfig, folder)


def kubelet(stack, folder):
    if MARK not in os.environ:
        raise RuntimeError("this scenario runs only under `make kubelet-scenario`")
    plane = stack.enter_context(ControlPlane(folder / "plane")).start()
    write_images(folder)
    workers = dict(enumerate((node for node in CLUSTER["nodes"] if node["role"] == "worker"), start=2))
    # The API server reaches a kubelet by its node's name.
    names = "".join(f"127.0.0.{number} worker{number}\n" for number in workers)
    (folder / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
    subprocess.run(["mount", "--bind", folder / "hosts", "/etc/hosts"], check=True)
    for number in workers:
        node = ["unshare", "--mount", sys.executable, "-m", __name__, str(number), plane.lab_kubeconfig, folder]
        stack.enter_context(running(node, folder / f"worker{number}.log", os.environ))
    for number, worker in workers.items():
        until((folder / f"worker{number}.ready").exists, f"worker{number} (logs in {folder})", 120)
        until(lambda number=number: plane.api.get("nodes", f"worker{number}"), f"worker{number} to join")
        plane.api.patch(f"/api/v1/nodes/worker{number}", {"metadata": {"labels": worker["labels"]}})
    return furnished(stack, plane.kubeconfig, folder)


def be_a_worker(number, kubeconfig, folder):
    """In a mount namespace of its own, since the path of the device plugins' sockets is fixed."""
    mount_node_folders()
    with real_kubelet(f"worker{number}", number, kubeconfig, folder):
        for archive in images_in(folder):
            load_image(archive.read_bytes())
        (folder / f"worker{number}.ready").touch()
        signal.pause()


if __name__ == "__main__":
    be_a_worker(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
