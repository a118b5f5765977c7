import os
import signal

import pytest

from tests.lab.api import address
from tests.lab.machine import Machine
from tests.lab.programs import until


def gpu_node(name, gpus=1, **more):
    return Machine(name, gpus, **{"host_driver": "550.90.07", "host_toolkit": True, **more})


def start(lab, *machines):
    lab.kubelets.add(*machines)
    lab.run_device_plugin()


def smoke_pods(lab):
    return lab.api.list("pods", labels="gpuready/smoke-run")


def test_proves_whole_shared_mig_and_tainted_nodes_and_leaves_nothing(lab, kube):
    start(
        lab,
        Machine("cpu"),
        gpu_node("whole", taints=[{"key": "dedicated", "value": "ml", "effect": "NoExecute"}]),
        gpu_node("shared", resource="nvidia.com/gpu.shared", clients=4),
        gpu_node("mig", resource="nvidia.com/mig-1g.10gb", mig_slices=7),
    )
    lab.api.create(
        "namespaces", {"metadata": {"name": "strict", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    )
    assert kube.smoke(check=True).statuses == dict.fromkeys(["mig", "shared", "whole"], "planned")
    assert lab.plane.writes() == []

    result = kube.smoke(namespace="strict")
    assert result["proven"] and not result["changed"] and result["summary"]["passed"] == 3
    assert [node["tested"] for node in result["nodes"]] == [
        {"nvidia.com/mig-1g.10gb": 1},
        {"nvidia.com/gpu.shared": 1},
        {"nvidia.com/gpu": 1},
    ]
    assert smoke_pods(lab) == []


def test_no_gpu_node_fails_whatever_is_allowed(lab, kube):
    lab.kubelets.add(Machine("cpu"))
    result = kube.smoke.fails(allow_untested="Busy, cordoned, asleep")
    assert result.causes == ["no_gpu_nodes"] and not result["proven"]


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ({"ready": False}, "not_ready", "node_not_ready"),
        ({"lost_gpus": 1}, "failed", "gpus_missing"),
        ({"crashes": {"nvidia-device-plugin-ctr": "panic: no socket"}}, "failed", "component_failing"),
        ({"crashes": {"gpu-0": "error code system not yet initialized"}}, "failed", "fabric_manager_missing"),
        ({"crashes": {"gpu-0": "Test PASSED"}}, "failed", "test_failed"),
        ({"host_toolkit": False}, "failed", "driver_not_injected"),
    ],
)
def test_one_bad_node_among_good_ones_fails(lab, kube, fault, status, cause):
    start(lab, gpu_node("a", 2), gpu_node("bad", 2), gpu_node("c", 2))
    lab.api.patch(
        address("nodes", "bad"), {"metadata": {"labels": {"nvidia.com/cuda.driver-version.full": "550.90.07"}}}
    )
    lab.kubelets.change("bad", **fault)
    if cause in ("gpus_missing", "component_failing"):
        until(lambda: lab.gpus("bad") < 2, "the fault to show")
    result = kube.smoke.fails(allow_untested=["busy", "cordoned", "asleep"])
    assert result.statuses == {"a": "passed", "bad": status, "c": "passed"} and not result["proven"]
    assert [(finding["cause"], finding["nodes"]) for finding in result["findings"]] == [(cause, ["bad"])]
    assert smoke_pods(lab) == []


def test_busy_and_cordoned_nodes_are_never_passed(lab, kube):
    start(lab, gpu_node("free"), gpu_node("held"), gpu_node("closed"))
    lab.run_job("train", "held")
    lab.api.patch(address("nodes", "closed"), {"spec": {"unschedulable": True}})

    refused = kube.smoke.fails(allow_untested=["busy"])
    assert [(found["nodes"], found["severity"]) for found in refused["findings"]] == [
        (["closed"], "error"),
        (["held"], "warning"),
    ]
    allowed = kube.smoke(allow_untested=["busy", "cordoned"])
    assert allowed.statuses == {"closed": "cordoned", "free": "passed", "held": "busy"} and not allowed["proven"]
    assert "default/train" in allowed["nodes"][2]["detail"] and lab.is_running("train")


def test_all_gpus_means_every_free_one(lab, kube):
    start(lab, gpu_node("gpu", 8))
    lab.run_job("train", "gpu", gpus=3)
    assert kube.smoke(test_gpus="ALL")["nodes"][0]["tested"] == {"nvidia.com/gpu": 5}
    lab.kubelets.change("gpu", crashes={"gpu-4": "uncorrectable ECC error"})
    assert "uncorrectable ECC" in kube.smoke.fails(test_gpus="all")["msg"]
    assert kube.smoke(test_gpus=1)["proven"]


def test_never_preempts_a_pod_of_lower_priority(lab, kube):
    start(lab, gpu_node("gpu"))
    lab.api.create("priorityclasses", {"metadata": {"name": "scavenger"}, "value": -5})
    hog = {"name": "hog", "image": "lab/job", "resources": {"requests": {"cpu": "16"}}}
    lab.run_job("hog", "gpu", priorityClassName="scavenger", containers=[hog])
    assert kube.smoke(allow_untested=["busy"]).statuses == {"gpu": "busy"}
    assert lab.is_running("hog") and lab.api.list("priorityclasses", labels="gpuready/smoke-run") == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"image": "lab/silent"}, "output_missing"),
        ({"image": "lab/missing"}, "image_pull_failed"),
        ({"image": "lab/job", "wait_timeout": 1}, "timed_out"),
        ({"expected_nodes": "2"}, "nodes_missing"),
        ({"resource_name": "nvidia.com/gpu.shared"}, "gpus_missing"),
        ({"namespace": "nowhere"}, "api_error"),
        ({"expect": "("}, "invalid_option"),
    ],
)
def test_failures_name_their_cause(lab, kube, arguments, cause):
    start(lab, gpu_node("gpu"))
    assert kube.smoke.fails(**arguments).causes == [cause]
    assert smoke_pods(lab) == []


def test_a_stopped_run_cleans_up_and_a_killed_run_is_cleaned_up_after(lab, kube):
    start(lab, gpu_node("gpu"))
    stopped = kube.smoke.start(image="lab/job")
    assert until(lambda: smoke_pods(lab), "the pod")[0]["spec"]["activeDeadlineSeconds"] == 40
    os.kill(stopped.process.pid, signal.SIGTERM)
    assert stopped.result().causes == ["interrupted"] and smoke_pods(lab) == []

    killed = kube.smoke.start(image="lab/job", namespace="kube-public")
    until(lambda: smoke_pods(lab), "the pod")
    killed.process.kill()
    assert kube.smoke()["proven"] and smoke_pods(lab) == []


def test_a_run_whose_pod_was_swept_makes_it_again(lab, kube):
    start(lab, gpu_node("gpu", stalls={"gpu-0"}))
    task = kube.smoke.start()
    lab.api.delete("pods", until(lambda: smoke_pods(lab), "the pod")[0])
    lab.kubelets.change("gpu", stalls=set())
    assert task.result()["proven"]


def test_many_nodes_cost_three_requests_each_within_the_bound(lab, kube):
    start(lab, *(gpu_node(f"gpu-{index}") for index in range(40)))
    assert kube.smoke(max_parallel=10)["summary"]["passed"] == 40
    assert len(lab.plane.requests()) <= 3 * 40 + 15
    alive = peak = 0
    for verb, _path in lab.plane.writes():
        alive += 1 if verb == "create" else -1
        peak = max(peak, alive)
    assert peak == 10


def test_a_namespace_quota_slows_the_test_but_does_not_fail_it(lab, kube):
    start(lab, *(gpu_node(f"gpu-{index}") for index in range(3)))
    lab.api.create(
        "resourcequotas",
        {"metadata": {"name": "one", "namespace": "default"}, "spec": {"hard": {"requests.nvidia.com/gpu": "1"}}},
    )
    until(lambda: lab.api.get("resourcequotas", "one", "default")["status"].get("used"), "the quota")
    assert kube.smoke()["proven"]
