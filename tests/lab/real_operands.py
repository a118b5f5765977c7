"""The DaemonSets that give a real node its made-up GPUs: GKE's, and those that the operator's controller would make."""

AWAIT_DRIVER = {"name": "driver-validation", "image": "lab.invalid/await-driver:1"}
HOST_PATHS = {"driver": "/run/lab-driver", "sockets": "/var/lib/kubelet/device-plugins"}


def daemonset(container, metadata, init_containers=(), **placement):
    mounts = [{"name": "driver", "mountPath": "/driver"}, {"name": "sockets", "mountPath": HOST_PATHS["sockets"]}]
    labels = {"app": container["name"]}
    pod = {
        "automountServiceAccountToken": False,
        "initContainers": [{**each, "volumeMounts": mounts} for each in init_containers],
        "containers": [{**container, "volumeMounts": mounts}],
        "volumes": [
            {"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}} for name, path in HOST_PATHS.items()
        ],
        **placement,
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": container["name"], **metadata},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }


def plugin(name, gpus):
    return {"name": name, "image": "lab.invalid/device-plugin:1", "args": [str(gpus)]}


def gke_device_plugin():
    placement = {
        "nodeSelector": {"cloud.google.com/gke-nodepool": "installer"},
        "tolerations": [{"operator": "Exists"}],
    }
    return daemonset(plugin("nvidia-gpu-device-plugin", 1), {"namespace": "kube-system"}, [AWAIT_DRIVER], **placement)


def operands(policy):
    own = policy["metadata"]
    owner = {"apiVersion": policy["apiVersion"], "kind": policy["kind"], "name": own["name"], "uid": own["uid"]}
    metadata = {"namespace": own["annotations"]["meta.helm.sh/release-namespace"], "ownerReferences": [owner]}
    placement = {
        "nodeSelector": {"nvidia.com/gpu.deploy.device-plugin": "true"},
        **{key: policy["spec"]["daemonsets"][key] for key in ("tolerations", "priorityClassName")},
    }
    return [
        daemonset({"name": "nvidia-driver-ctr", "image": "lab.invalid/driver:1"}, metadata, **placement),
        daemonset(plugin("nvidia-device-plugin", 2), metadata, [AWAIT_DRIVER], **placement),
    ]
