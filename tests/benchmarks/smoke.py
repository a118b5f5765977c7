"""`make bench`: whole `ansible-playbook` runs of a one-node smoke test, ours and kubernetes.core's in turn."""

import statistics
import tempfile
import time
from pathlib import Path

from tests.lab.cluster import LabCluster
from tests.lab.machine import Machine
from tests.tasks import Playbook

ROUNDS = 7


def seconds(folder, playbook, lab):
    started = time.perf_counter()
    Playbook(folder, Path(__file__).parent / playbook, environment={"KUBECONFIG": lab.plane.kubeconfig}).succeeded()
    return time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as name, LabCluster(Path(name, "lab")) as lab:
        lab.kubelets.add(Machine("gpu", 1, host_driver="580.126.20", host_toolkit=True))
        lab.run_device_plugin()
        # The first round fills the caches of both.
        rounds = [
            [seconds(Path(name), playbook, lab) for playbook in ("our_smoke.yml", "peer_smoke.yml")]
            for _ in range(ROUNDS + 1)
        ][1:]
    ours, peer = zip(*rounds, strict=True)
    for label, values in {"ours, s": ours, "kubernetes.core, s": peer, "ratio": [b / a for a, b in rounds]}.items():
        print(f"{label:20} median {statistics.median(values):.2f}, from {min(values):.2f} to {max(values):.2f}")


if __name__ == "__main__":
    main()
