"""What NVIDIA's DRA driver publishes. Allocation is left to the real scheduler."""

from .programs import until

DRIVER = "gpu.nvidia.com"


def offer_through_dra(lab, *machines, kind="gpu"):
    selector = f"device.driver == '{DRIVER}' && device.attributes['{DRIVER}'].type == '{kind}'"
    device_class = {
        "metadata": {"name": f"{kind}.nvidia.com"},
        "spec": {"selectors": [{"cel": {"expression": selector}}]},
    }
    lab.api.create("deviceclasses", device_class)
    lab.kubelets.add(*machines)
    for machine in machines:
        attributes = {
            "type": {"string": kind},
            "productName": {"string": machine.product.replace("-", " ")},
            "driverVersion": {"version": machine.host_driver},
            "cudaDriverVersion": {"version": "13.0.0"},
        }
        spec = {
            "driver": DRIVER,
            "nodeName": machine.name,
            "pool": {"name": machine.name, "generation": 1, "resourceSliceCount": 1},
            "devices": [{"name": f"gpu-{index}", "attributes": attributes} for index in range(machine.gpus)],
        }
        lab.api.create("resourceslices", {"metadata": {"name": f"{machine.name}-gpus"}, "spec": spec})


def run_claiming_job(lab, name, node, gpus):
    request = {"name": "gpu", "exactly": {"deviceClassName": DRIVER, "count": gpus}}
    metadata = {"name": name, "namespace": "default"}
    lab.api.create("resourceclaims", {"metadata": metadata, "spec": {"devices": {"requests": [request]}}})
    spec = {
        "nodeSelector": {"kubernetes.io/hostname": node},
        "resourceClaims": [{"name": "gpus", "resourceClaimName": name}],
        "containers": [{"name": "train", "image": "lab/job", "resources": {"claims": [{"name": "gpus"}]}}],
    }
    lab.api.create("pods", {"metadata": metadata, "spec": spec})
    until(lambda: lab.is_running(name), f"job {name}")
