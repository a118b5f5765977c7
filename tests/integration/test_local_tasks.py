"""A task behaves the same whether Ansible's worker runs it or a module does."""

import json
import os
import signal
import subprocess

import pytest

from tests.lab.cluster import clean_environment
from tests.lab.machine import Machine
from tests.lab.programs import ROOT, until
from tests.tasks import OTHER_PYTHON, Playbook

SECRET = "s3cret-t0ken"


@pytest.fixture(params=["worker", "module"])
def play(request, lab, tmp_path):
    """Writes a play with these tasks, beside the cluster's kubeconfig."""
    lab.kubelets.add(Machine("gpu", 1, host_driver="580.1", host_toolkit=True))
    lab.run_device_plugin()
    (tmp_path / "cluster.json").write_text(json.dumps(lab.plane.config({"token": lab.plane.tokens[0]})))
    variables = {"ansible_python_interpreter": OTHER_PYTHON} if request.param == "module" else {}

    def write(*tasks):
        plays = [{"hosts": "localhost", "gather_facts": False, "vars": variables, "tasks": tasks}]
        (tmp_path / "play.yml").write_text(json.dumps(plays))
        return tmp_path / "play.yml"

    write.way, write.variables = request.param, variables
    return write


def test_environment_paths_vaults_check_mode_and_warnings(lab, play, tmp_path):
    (tmp_path / "password").write_text("vault")
    encrypt = ["ansible-vault", "encrypt_string", "--vault-password-file", tmp_path / "password", "--name=team", "ml"]
    sealed = subprocess.run(
        encrypt, env=clean_environment(tmp_path), input="", capture_output=True, text=True, check=True
    )
    (tmp_path / "vault.yml").write_text(sealed.stdout)
    ambient = {"environment": {"K8S_AUTH_KUBECONFIG": "cluster.json"}}
    path = play(
        {"gpuready.k8s.gpu_node_taint": {"labels": {"team": "{{ team }}", "size": 2}}, **ambient},
        {"gpuready.k8s.gpu_node_taint": {"labels": {"never": "set"}}, "check_mode": True, "diff": True, **ambient},
        {"gpuready.k8s.gpu_node_taint": {"labels": {"a": "b"}, "node_selector": {"no": "node"}}, **ambient},
    )
    done = Playbook(
        tmp_path, path, "-vvv", f"--vault-password-file={tmp_path}/password", f"-e@{tmp_path}/vault.yml"
    ).succeeded()
    labels = lab.api.get("nodes", "gpu")["metadata"]["labels"]
    assert (labels["team"], labels["size"], "never" in labels, done.changed) == ("ml", "2", False, 2)
    assert "+++ after" in done.output and "[WARNING]: No node was selected" in done.output
    assert ("AnsiballZ" in done.output) == (play.way == "module") and "DEPRECATION" not in done.output


def test_a_clusters_text_is_no_template_and_a_refused_secret_is_not_quoted(lab, play, tmp_path):
    lab.kubelets.change("gpu", crashes={"gpu-0": "error {{ 6 * 7 }}"})
    path = play(
        {"gpuready.k8s.gpu_smoke_test": {"kubeconfig": "cluster.json"}, "register": "smoke", "ignore_errors": True},
        {"debug": {"msg": "told: {{ smoke.nodes[0].detail }}"}},
        {"gpuready.k8s.gpu_info": {"api_key": SECRET, "provider": SECRET}},
    )
    done = Playbook(tmp_path, path, "-v")
    assert "told: exit code 1 (Error): error {{ 6 * 7 }}" in done.text
    assert done.code and "value of provider must be one of" in done.text and SECRET not in done.output


def test_in_the_collections_playbooks_a_relative_path_is_from_the_current_folder(play, tmp_path):
    variables = {
        "gpu_provider": "kubernetes",
        "gpu_kubeconfig": os.path.relpath(tmp_path / "cluster.json", ROOT),
        **play.variables,
    }
    # From any folder, enough `..` lead to the root, so go through one that only the current folder has.
    variables["gpu_kubeconfig"] = f"tests/../{variables['gpu_kubeconfig']}"
    assert "1 passed" in Playbook(tmp_path, "gpuready.k8s.site", variables=variables).succeeded().text


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_cancelled_run_removes_its_pods_and_goes_no_further(lab, play, tmp_path, number):
    lab.kubelets.change("gpu", stalls={"gpu-0"})
    path = play(
        {"gpuready.k8s.gpu_smoke_test": {"kubeconfig": "cluster.json"}, "ignore_errors": True},
        {"gpuready.k8s.gpu_node_taint": {"kubeconfig": "cluster.json", "labels": {"went": "on"}}},
    )
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(
        ["ansible-playbook", path], env=clean_environment(tmp_path), start_new_session=True, **streams
    ) as run:
        until(lambda: lab.api.list("pods", "default"), "the test pod")
        os.killpg(run.pid, number)
    until(lambda: not lab.api.list("pods", "default"), "the pod to go", 15)
    assert "went" not in lab.api.get("nodes", "gpu")["metadata"]["labels"]
