"""A device plugin for the real kubelet, with made-up GPUs. A container finds its own in NVIDIA_VISIBLE_DEVICES."""

import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import proto

SOCKETS = "unix:///var/lib/kubelet/device-plugins"


# The fields of the kubelet's v1beta1 API that are needed here.
class Registration(proto.Message):
    version = proto.Field(proto.STRING, number=1)
    endpoint = proto.Field(proto.STRING, number=2)
    resource_name = proto.Field(proto.STRING, number=3)


class Device(proto.Message):
    id = proto.Field(proto.STRING, number=1)
    health = proto.Field(proto.STRING, number=2)


class Devices(proto.Message):
    devices = proto.RepeatedField(Device, number=1)


class Claim(proto.Message):
    ids = proto.RepeatedField(proto.STRING, number=1)


class Claims(proto.Message):
    containers = proto.RepeatedField(Claim, number=1)


class Grant(proto.Message):
    envs = proto.MapField(proto.STRING, proto.STRING, number=1)


class Grants(proto.Message):
    containers = proto.RepeatedField(Grant, number=1)


@contextmanager
def device_plugin(gpus, resource="nvidia.com/gpu"):
    stopped, socket = threading.Event(), f"{resource.partition('/')[2]}.sock"

    def list_and_watch(_request, _context):
        yield Devices.serialize(Devices(devices=[Device(id=f"GPU-{index}", health="Healthy") for index in range(gpus)]))
        stopped.wait()

    def allocate(request, _context):
        claims = Claims.deserialize(request).containers
        return Grants.serialize(
            Grants(containers=[Grant(envs={"NVIDIA_VISIBLE_DEVICES": ",".join(claim.ids)}) for claim in claims])
        )

    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda _request, _context: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
    }
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
    server.add_insecure_port(f"{SOCKETS}/{socket}")
    server.start()
    try:
        with grpc.insecure_channel(f"{SOCKETS}/kubelet.sock") as kubelet:
            registration = Registration(version="v1beta1", endpoint=socket, resource_name=resource)
            kubelet.unary_unary("/v1beta1.Registration/Register")(
                Registration.serialize(registration), wait_for_ready=True, timeout=60
            )
        yield
    finally:
        stopped.set()
        server.stop(0)


if __name__ == "__main__":
    with device_plugin(int(sys.argv[1])):
        signal.pause()
