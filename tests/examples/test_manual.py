"""Runs every YAML example of the manual on the lab, a page at a time and in order.

The reference pages hold each module's EXAMPLES. An example is an inventory, one cluster's variables, a playbook or a
list of tasks; anything else fails.
"""

import json
import re
import textwrap

import pytest
import yaml

from tests.lab.programs import ROOT
from tests.tasks import Playbook

from .stage import Stage, provider_in

GROUP = "group/gpuready.k8s.all"


def examples_on(page):
    blocks = re.findall(r"^ *```ya?ml\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [yaml.safe_load(textwrap.dedent(block)) for block in blocks]


PAGES = [page for page in sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")]) if examples_on(page)]


def as_host(stage, variables, provider):
    provider = provider_in(variables, provider)
    host = stage.pointed(variables, provider, "gpu_", creates="gpu_cluster_settings" in variables)
    # On a bastion or not, the lab is on this machine.
    host = {name: value for name, value in host.items() if not name.startswith("ansible_")}
    return host | {"gpu_driver": {"chart_ref": stage.charts, **host.get("gpu_driver", {})}}


def as_task(stage, task, provider):
    task = {name: value for name, value in task.items() if name != "delegate_to"}
    for name, value in task.items():
        if name.startswith("gpuready.k8s.") and value and {"provider", "kubeconfig"} & set(value):
            task[name] = stage.pointed(value, provider_in(value, provider))
        elif name in ("block", "rescue", "always"):
            task[name] = [as_task(stage, inner, provider) for inner in value]
    return task


def as_play(stage, play, provider):
    if "hosts" not in play:
        return play
    provider = provider_in(play, provider)
    defaults = play.get("module_defaults", {})
    driver = {"chart_ref": stage.charts, **defaults.get("gpuready.k8s.gpu_driver_install", {})}
    defaults |= {GROUP: stage.pointed(defaults.get(GROUP, {}), provider), "gpuready.k8s.gpu_driver_install": driver}
    tasks = [as_task(stage, task, provider) for task in play.get("tasks", [])]
    variables = {"ansible_async_dir": str(stage.folder / "async"), **play.get("vars", {})}
    return {**play, "module_defaults": defaults, "vars": variables, "tasks": tasks}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_examples_run(page, request, charts, tmp_path):
    stage, hosts = Stage(request, charts, tmp_path), None
    provider = page.stem if page.parent.name == "providers" else None
    for example in map(stage.relocated, examples_on(page)):
        if isinstance(example, dict):
            group = example.get("gpu_clusters", {"hosts": {"example": example}})
            clusters = {name: {**group.get("vars", {}), **variables} for name, variables in group["hosts"].items()}
            assert all(name.startswith(("gpu_", "ansible_")) for host in clusters.values() for name in host), example
            # A part of a cluster's variables adds to the inventory above it.
            if hosts and "gpu_clusters" not in example and "gpu_provider" not in example:
                same = (host for host in hosts.values() if host["gpu_provider"] == provider_in(example, provider))
                clusters = {"example": {**next(same, {}), **example}}
            hosts = {name: as_host(stage, variables, provider) for name, variables in clusters.items()}
            run = Playbook(tmp_path, "site.yml", hosts=hosts).succeeded()
            assert " passed" in run.text
            continue
        if not any(key.endswith(("hosts", "import_playbook")) for key in example[0]):
            example = [{"hosts": "localhost", "gather_facts": False, "tasks": example}]
        (tmp_path / "play.yml").write_text(json.dumps([as_play(stage, play, provider) for play in example]))
        run = Playbook(tmp_path, tmp_path / "play.yml", hosts=hosts).succeeded()
        assert re.search(r" ok=[1-9]", run.text), run.output
