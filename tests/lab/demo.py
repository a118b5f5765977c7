"""`make demo`: the real playbook against two lab clusters."""

import json
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .charts import chart_repository
from .cluster import LabCluster, clean_environment
from .gke.server import Gke
from .machine import Machine
from .programs import ROOT


@contextmanager
def example_lab():
    """A GKE cluster and a plain one, neither with working GPUs. Yields its folder, which holds `lab.json`."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpuready-lab-")))
        gke = stack.enter_context(Gke(folder))
        gke.reset(stack.enter_context(LabCluster(folder / "gke", like_gke=True)))
        gke.add_cluster("ml")
        gke.operation_seconds = 2.0
        plain = stack.enter_context(LabCluster(folder / "plain"))
        dedicated = [{"key": "dedicated", "value": "ml", "effect": "NoSchedule"}]
        plain.kubelets.add(
            Machine("cpu-1"),
            Machine("gpu-1", 4, "Tesla-V100-SXM2-32GB"),
            Machine("gpu-2", 4, "Tesla-V100-SXM2-32GB", taints=dedicated),
        )
        variables = {
            "lab_gke": gke.options(service_account_file=str(gke.key_file)),
            "lab_kubeconfig": plain.plane.kubeconfig,
            "lab_charts": stack.enter_context(chart_repository(folder / "charts")),
        }
        (folder / "lab.json").write_text(json.dumps(variables))
        yield folder


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting two real Kubernetes control planes. Their nodes, their GPUs and GKE are simulated.", flush=True)
    with suppress(KeyboardInterrupt), example_lab() as folder:
        command = ["ansible-playbook", "-i", "examples/inventory/hosts.yml", "-e", f"@{folder}/lab.json", "site.yml"]
        return subprocess.run(
            command, cwd=ROOT, env=clean_environment(folder), stdin=subprocess.DEVNULL, check=False
        ).returncode
    return 130


if __name__ == "__main__":
    sys.exit(main())
