"""Runs a command as root in new network, mount and PID namespaces, where a real kubelet can do no harm."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

MARK = "GPUREADY_LAB_SANDBOX"
CNI_DIR = Path("/usr/lib/cni")
# The kubelet insists on setting these, so it gets copies.
KERNEL_SETTINGS = (
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
)


def missing_parts():
    missing = [name for name in ("unshare", "ip", "containerd", "runc", "busybox") if not shutil.which(name)]
    return missing + ["CNI plugins"] * (not CNI_DIR.is_dir()) + ["root"] * (os.geteuid() != 0)


def mount_node_folders():
    subprocess.run(["mount", "--make-rshared", "/"], check=True)
    # /var/lib also holds what the CNI plugins and the kubelet would leave behind.
    for folder in ("/run", "/var/lib", "/var/log"):
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", folder], check=True)


def furnish():
    commands = [
        "ip link set lo up",
        # The kubelet wants an address and a default route. This link leads nowhere.
        "ip link add lab0 type veth peer name lab1",
        "ip address add 10.250.0.1/24 dev lab0",
        "ip link set lab0 up",
        "ip link set lab1 up",
        "ip route add default dev lab0",
    ]
    for command in commands:
        subprocess.run(command.split(), check=True)
    mount_node_folders()
    for number, name in enumerate(KERNEL_SETTINGS):
        subprocess.run(
            ["mount", "--bind", shutil.copyfile(f"/proc/sys/{name}", f"/run/setting-{number}"), f"/proc/sys/{name}"],
            check=True,
        )


def main():
    if os.getpid() == 1 and MARK in os.environ:
        furnish()
        return subprocess.run(sys.argv[1:], check=False).returncode
    if missing := missing_parts():
        print(f"The real-kubelet tests did not run. They need: {', '.join(missing)}.")
        return 1 if os.environ.get("CI") else 0
    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    return subprocess.run(
        [*unshare, sys.executable, "-m", __spec__.name, *sys.argv[1:]], env={**os.environ, MARK: "1"}, check=False
    ).returncode


if __name__ == "__main__":
    sys.exit(main())
