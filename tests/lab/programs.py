"""Finding, starting and stopping the real programs that the lab is made of."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / ".tools/main/bin"
HELM_BIN = {3: ROOT / ".tools/helm3/bin", 4: BIN}


def program(name):
    if found := shutil.which(name, path=BIN):
        return found
    raise RuntimeError(f"{name} is missing: run `make setup`")


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


@contextmanager
def running(command, log, environment=None):
    """In a session of its own, so that Ctrl-C reaches only us and we stop things in order."""
    with Path(log).open("wb") as output:
        process = subprocess.Popen(
            command,
            env=environment or {"PATH": os.environ["PATH"]},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.05)
    return result
