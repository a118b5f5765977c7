"""Clusters of realistic objects."""

import itertools
import json
from contextlib import contextmanager

from tests.lab.control_plane import ControlPlane, encoded
from tests.lab.machine import Machine
from tests.lab.web import serving

LABELS = {f"inventory.example.com/cpu-cpuid.FEATURE{index}": "true" for index in range(90)}
IMAGES = [
    {
        "names": [f"registry.example.com/team/image-{n}@sha256:{n:064}", f"registry.example.com/team/image-{n}:1.0"],
        "sizeBytes": 10**9,
    }
    for n in range(30)
]
WORKING = {"host_driver": "580.126.20", "host_toolkit": True}
CREATED = "2026-01-01T00:00:00Z"


def machines(count, **traits):
    return [Machine(f"gpu-{index:04}", 8, labels=LABELS, images=IMAGES, **traits) for index in range(count)]


def working_node(machine, kubelet_port):
    node = machine.node(kubelet_port)
    node["metadata"]["labels"] |= {"nvidia.com/gpu.present": "true", "nvidia.com/gpu.product": machine.product}
    for part in ("capacity", "allocatable"):
        node["status"][part] = {**node["status"][part], "nvidia.com/gpu": str(machine.gpus)}
    return node


def running_pod(name, node, container, gpus=0):
    variables = [{"name": f"SETTING_{index}", "value": "some value of usual length"} for index in range(20)]
    limits = {"cpu": "100m", "memory": "128Mi", **({"nvidia.com/gpu": str(gpus)} if gpus else {})}
    mounts = [{"name": f"volume-{index}", "mountPath": f"/data/{index}"} for index in range(4)]
    image = "registry.example.com/team/image:1.0"
    spec = {
        "nodeName": node,
        "containers": [
            {
                "name": container,
                "image": image,
                "env": variables,
                "resources": {"limits": limits},
                "volumeMounts": mounts,
            }
        ],
        "volumes": [{"name": mount["name"], "emptyDir": {}} for mount in mounts],
    }
    conditions = [
        {"type": kind, "status": "True", "lastTransitionTime": CREATED}
        for kind in ("Initialized", "Ready", "ContainersReady", "PodScheduled")
    ]
    state = {
        "name": container,
        "image": image,
        "imageID": image,
        "ready": True,
        "restartCount": 0,
        "state": {"running": {}},
    }
    metadata = {"name": name, "namespace": "default", "labels": {"app": container}}
    return {
        "metadata": metadata,
        "spec": spec,
        "status": {"phase": "Running", "conditions": conditions, "containerStatuses": [state]},
    }


def pods_of(node):
    """Ten: a device plugin, a GPU job and eight others."""
    yield running_pod(f"plugin-{node}", node, "nvidia-device-plugin-ctr")
    yield running_pod(f"job-{node}", node, "train", 4)
    yield from (running_pod(f"other-{index}-{node}", node, "service") for index in range(8))


class StillPlane(ControlPlane):
    """An API server and its objects, with nothing that acts on them."""

    def __enter__(self):
        self._actors = []
        self.start()
        for process in self._actors:
            process.kill()
        return self

    def _start(self, name, *arguments):
        process = super()._start(name, *arguments)
        self._actors += [process] if name in ("kube-controller-manager", "kube-scheduler") else []
        return process

    def store(self, folder, items):
        """Straight into etcd, which is many times as fast and also sets the status."""
        puts = (
            {
                "request_put": {
                    "key": encoded(f"/registry/{folder}/{item['metadata']['name']}"),
                    "value": encoded(json.dumps(item)),
                }
            }
            for item in items
        )
        while batch := list(itertools.islice(puts, 40)):
            assert self._etcd("txn", {"success": batch})["succeeded"]


@contextmanager
def still_cluster(folder, nodes, *, with_pods=False):
    with StillPlane(folder) as plane:
        fleet, logs = (
            machines(nodes),
            plane.enter_context(serving(lambda *_request: (200, b"step 1\n"), plane.serving_pem)),
        )
        plane.store("minions", (stored("Node", working_node(machine, logs)) for machine in fleet))
        if with_pods:
            plane.store("pods/default", (stored("Pod", pod) for machine in fleet for pod in pods_of(machine.name)))
        yield plane


def stored(kind, item):
    """With the record of field owners that the API server keeps, which is a good part of each object."""
    metadata = {**item["metadata"], "uid": f"{kind}-{item['metadata']['name']}", "creationTimestamp": CREATED}
    owned = {"manager": "kubelet", "operation": "Update", "apiVersion": "v1", "time": CREATED, "fieldsType": "FieldsV1"}
    fields = json.loads(
        json.dumps(item),
        object_hook=lambda part: {f"f:{key}": value if isinstance(value, dict) else {} for key, value in part.items()},
    )
    return {
        **item,
        "apiVersion": "v1",
        "kind": kind,
        "metadata": {**metadata, "managedFields": [{**owned, "fieldsV1": fields}]},
    }
