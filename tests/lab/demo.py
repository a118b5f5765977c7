"""`make demo`: the real playbook against two lab clusters."""

import signal
import subprocess
import sys
from contextlib import suppress

from .cluster import clean_environment
from .programs import ROOT
from .scenarios import scenario_lab


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting two real Kubernetes control planes. Their nodes, their GPUs and GKE are simulated.", flush=True)
    with suppress(KeyboardInterrupt), scenario_lab("default") as folder:
        command = ["ansible-playbook", "-i", "examples/inventory/hosts.yml", "-e", f"@{folder}/lab.json", "site.yml"]
        return subprocess.run(
            command, cwd=ROOT, env=clean_environment(folder), stdin=subprocess.DEVNULL, check=False
        ).returncode
    return 130


if __name__ == "__main__":
    sys.exit(main())
