"""What several stand-ins ask of a pod."""


def is_ready(pod):
    return any(entry["type"] == "Ready" and entry["status"] == "True" for entry in pod["status"].get("conditions", []))


def holds_gpus(pod):
    names = (name for container in pod["spec"]["containers"] for name in container["resources"].get("limits", {}))
    return pod["status"]["phase"] in ("Pending", "Running") and any(name.startswith("nvidia.com/") for name in names)
