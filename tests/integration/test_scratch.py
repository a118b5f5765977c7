from tests.lab.machine import Machine
from tests.lab.programs import until


def test_a_dead_tasks_folder_is_swept_and_a_live_ones_is_not(lab, kube, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    lab.kubelets.add(Machine("gpu", 1, labels={"nvidia.com/gpu.present": "true"}))
    options = {"method": "managed", "env": {"TMPDIR": str(shared)}}
    waiting = kube.driver.start(**options)
    until(lambda: list(shared.glob("*/in-use")), "its folder")
    kube.driver(**options, wait=False)
    assert len(list(shared.iterdir())) == 1
    waiting.process.kill()
    waiting.process.join()
    kube.driver(**options, wait=False)
    assert list(shared.iterdir()) == []
