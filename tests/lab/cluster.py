"""A lab cluster: a real control plane with simulated machines and the operator's stand-in."""

import os
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

from .control_plane import ControlPlane
from .gpu_operator import Operator, is_ready
from .kubelets import Kubelets
from .programs import BIN, ROOT, program, until


def clean_environment(home):
    """For running the product: none of the user's kubeconfig, cloud credentials or proxies."""
    return {
        "PATH": os.pathsep.join(map(str, (Path(sys.executable).parent, BIN, os.defpath))),
        "HOME": str(home),
        "LC_ALL": "C.UTF-8",
        "NO_GCE_CHECK": "true",
        "ANSIBLE_CONFIG": str(ROOT / "ansible.cfg"),
    }


class LabCluster(ExitStack):
    def __init__(self, folder, *, like_gke=False):
        super().__init__()
        self.plane = ControlPlane(folder, like_gke=like_gke)
        self.api, self._was_reset = self.plane.api, threading.Event()
        self.callback(lambda: self._was_reset.set())

    def __enter__(self):
        with ExitStack() as starting:
            starting.enter_context(self.plane).start()
            self.kubelets = starting.enter_context(Kubelets(self.plane))
            self.push(starting.pop_all())
        self._operator = Operator(self.kubelets)
        return self

    def until_reset(self):
        """An event for stopping what should live no longer than this test's cluster."""
        return self._was_reset

    def reset(self):
        with self.kubelets.lock:
            self._was_reset.set()
            self._was_reset = threading.Event()
            self.kubelets.forget()
            del self.kubelets.controllers[1:]
            self.plane.wipe()
            until(lambda: not (self.kubelets.pods or self.kubelets.nodes), "the watches to catch up")

    def run_job(self, name, node, gpus=1, resource="nvidia.com/gpu", **spec):
        """A user's pod that holds GPUs until it is removed."""
        container = {"name": "train", "image": "lab/job", "resources": {"limits": {resource: gpus}}}
        pod = {
            "nodeSelector": {"kubernetes.io/hostname": node},
            "tolerations": [{"operator": "Exists", "effect": "NoSchedule"}],
            "containers": [container],
            **spec,
        }
        job = {"metadata": {"name": name}, "spec": pod}
        # Admission learns of a new priority class a moment late.
        until(lambda: self.api.call("POST", "/api/v1/namespaces/default/pods", job, tolerate=[403]), "admission")
        until(lambda: self.is_running(name), f"job {name}")

    def is_running(self, name):
        pod = self.api.get("pods", name, "default")
        return bool(pod) and is_ready(pod) and "deletionTimestamp" not in pod["metadata"]

    def run_device_plugin(self, **spec):
        """A stand-alone device plugin for machines whose image has a driver; returns once they offer their GPUs."""
        labels = {"name": "nvidia-device-plugin-ds"}
        pod = {
            "tolerations": [{"operator": "Exists"}],
            "containers": [{"name": "nvidia-device-plugin-ctr", "image": "nvcr.io/nvidia/k8s-device-plugin"}],
            **spec,
        }
        template = {"metadata": {"labels": labels}, "spec": pod}
        self.api.create(
            "daemonsets",
            {
                "metadata": {"name": "nvidia-device-plugin", "namespace": "kube-system"},
                "spec": {"selector": {"matchLabels": labels}, "template": template},
            },
        )
        for machine in self.kubelets.machines.values():
            if machine.host_driver and machine.ready and "nvidia-device-plugin-ctr" not in machine.crashes:
                until(
                    lambda machine=machine: self.gpus(machine.name, machine.resource, "capacity"),
                    f"GPUs on {machine.name}",
                )

    def install_operator(self, charts, release, namespace, *settings):
        """As someone else would, with plain Helm."""
        privileged = {"pod-security.kubernetes.io/enforce": "privileged"}
        self.api.create("namespaces", {"metadata": {"name": namespace, "labels": privileged}})
        command = [
            program("helm"),
            "install",
            release,
            f"{charts}/gpu-operator-v26.3.3.tgz",
            f"--namespace={namespace}",
        ]
        environment = {"KUBECONFIG": self.plane.lab_kubeconfig, "HOME": str(self.plane.folder)}
        subprocess.run(
            [*command, *(f"--set={each}" for each in settings)], env=environment, check=True, capture_output=True
        )

    def gpus(self, node, resource="nvidia.com/gpu", part="allocatable"):
        return int(self.api.get("nodes", node)["status"][part].get(resource, 0))

    def device_plugins(self):
        """The names of the device plugin containers on each node that has any."""
        found = {}
        for pod in self.api.list("pods"):
            if "device-plugin" in (name := pod["spec"]["containers"][0]["name"]):
                found.setdefault(pod["spec"].get("nodeName"), []).append(name)
        return found
