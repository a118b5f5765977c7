"""GPUs that are offered through ResourceSlices and held through claims, as NVIDIA's DRA driver has it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from .._documents import Json, dig
from .._errors import ApiError, ignoring
from .client import Kube, name_of
from .watch import Query

DRIVER = "gpu.nvidia.com"
# By the `type` of a device. A class's name stands in for a resource name wherever GPUs are counted.
CLASSES = {"gpu": "gpu.nvidia.com", "mig": "mig.nvidia.com"}
# Where `note_claims` leaves, on a pod, how many devices of each class it holds.
CLAIMED = "claimedGpus"
_FIELDS = f"spec.driver={DRIVER}"


@cache
def dra_api(kube: Kube) -> str | None:
    """The path of the API, if the driver offers anything through it and we may see that."""
    for version in ("v1", "v1beta2", "v1beta1"):
        api = f"/apis/resource.k8s.io/{version}"
        try:
            found = kube.http.json("GET", f"{api}/resourceslices", query={"fieldSelector": _FIELDS, "limit": 1})
        except ApiError as error:
            if error.status == 403:
                return None
            if error.status != 404:
                raise
        else:
            return api if found["items"] else None
    return None


def slices_query(kube: Kube) -> Query | None:
    return Query(f"{api}/resourceslices", fields=_FIELDS) if (api := dra_api(kube)) else None


def devices_by_node(slices: Iterable[Json]) -> dict[str, tuple[Json, ...]]:
    """Each device's attributes as plain values, with its `class` and its `id` within the driver."""
    specs = [item["spec"] for item in slices]
    newest = {spec["pool"]["name"]: spec["pool"]["generation"] for spec in sorted(specs, key=_generation)}
    found: dict[str, tuple[Json, ...]] = {}
    for spec in (spec for spec in specs if _generation(spec) == newest[spec["pool"]["name"]]):
        devices = (_plain(spec["pool"]["name"], device) for device in spec.get("devices") or [])
        node = spec.get("nodeName", "")
        found[node] = (*found.get(node, ()), *(device for device in devices if device["class"]))
    return found


def _generation(spec: Json) -> int:
    return int(spec["pool"]["generation"])


def _plain(pool: str, device: Json) -> Json:
    # v1beta1 nests what later versions have on the device itself.
    typed = (device.get("basic") or device).get("attributes") or {}
    attributes = {name.removeprefix(f"{DRIVER}/"): next(iter(value.values())) for name, value in typed.items()}
    return {**attributes, "class": CLASSES.get(attributes.get("type", "")), "id": (pool, device["name"])}


def note_claims(kube: Kube, pods: Sequence[Json]) -> None:
    """A pod does not say what its claims were given, so that is looked up and noted on it."""
    claimants = {name_of(pod): pod for pod in pods if has_claims(pod)}
    if not claimants or not (query := slices_query(kube)):
        return
    offered = devices_by_node(kube.items(query.path, fields=query.fields))
    classes = {device["id"]: device["class"] for devices in offered.values() for device in devices}
    with ignoring(403):
        for claim in kube.items(f"{dra_api(kube)}/resourceclaims"):
            results = dig(claim, "status", "allocation", "devices", "results", default=[])
            taken = ((each["pool"], each["device"]) for each in results if _takes_a_gpu(each))
            held = Counter(classes[device] for device in taken if device in classes)
            users = (f"{claim['metadata']['namespace']}/{user['name']}" for user in _users(claim))
            # Pods can share a claim; its devices count once.
            if holder := next((claimants[user] for user in users if user in claimants), None):
                holder[CLAIMED] = Counter(holder.get(CLAIMED)) + held


def has_claims(pod: Json) -> bool:
    return bool(pod["spec"].get("resourceClaims") or dig(pod, "status", "extendedResourceClaimStatus"))


def _takes_a_gpu(result: Json) -> bool:
    return result["driver"] == DRIVER and not result.get("adminAccess")


def _users(claim: Json) -> list[Json]:
    return list(dig(claim, "status", "reservedFor", default=[]))


def claim_template(api: str, metadata: Json, device_class: str) -> Json:
    """For one device of the class."""
    wanted = {"deviceClassName": device_class}
    request = {"name": "gpu", **(wanted if api.endswith("v1beta1") else {"exactly": wanted})}
    return {"metadata": metadata, "spec": {"spec": {"devices": {"requests": [request]}}}}
