import pytest
from ansible_collections.gpuready.k8s.plugins.module_utils._catalog import model_of_product
from ansible_collections.gpuready.k8s.plugins.module_utils._kube.client import selector_text
from ansible_collections.gpuready.k8s.plugins.module_utils._kube.labels import parse_selector
from ansible_collections.gpuready.k8s.plugins.module_utils._kube.pods import held_gpus
from ansible_collections.gpuready.k8s.plugins.module_utils._kube.taints import Taint, parse_taints, tolerating
from hypothesis import given
from hypothesis import strategies as st

NAMES = st.from_regex(r"[a-z0-9]([A-Za-z0-9_.-]{0,5}[a-z0-9])?", fullmatch=True)
KEYS = st.builds("".join, st.tuples(st.sampled_from(["", "example.com/"]), NAMES))
TAINTS = st.builds(Taint, KEYS, st.just("") | NAMES, st.sampled_from(["NoSchedule", "PreferNoSchedule", "NoExecute"]))
TAINT_LISTS = st.lists(TAINTS, max_size=6, unique_by=lambda taint: (taint.key, taint.effect))


@given(TAINTS)
def test_a_taint_survives_both_of_its_spellings(taint):
    problems = []
    assert parse_taints([str(taint), taint.as_json()], problems).add == (taint,) and problems == []


@given(st.text("ab=:-/ ,\nNoSchedule", max_size=20))
def test_any_text_is_a_taint_or_a_problem(text):
    problems = []
    edit = parse_taints([text], problems)
    assert len(edit.add) + len(edit.remove) + len(problems) == 1


@given(TAINT_LISTS, TAINT_LISTS, st.lists(KEYS, max_size=2))
def test_an_edit_is_idempotent_and_keeps_what_it_does_not_name(present, added, removed):
    edit = parse_taints(
        [*(str(taint) for taint in added if taint.key not in removed), *(f"{key}-" for key in removed)], []
    )
    result = edit.applied_to(present)
    named = {*removed, *(taint.key for taint in added)}
    assert edit.applied_to(result) == result and set(edit.add) <= set(result)
    assert [taint for taint in result if taint.key not in named] == [
        taint for taint in present if taint.key not in named
    ]
    assert not any(taint.key in removed for taint in result)


@given(TAINT_LISTS)
def test_tolerations_cover_lasting_taints_and_no_passing_one(taints):
    passing = Taint("node.kubernetes.io/unreachable", "", "NoExecute")
    tolerations = tolerating([*taints, passing])
    assert all(taint.tolerated_by(tolerations) for taint in taints if taint.effect != "PreferNoSchedule")
    assert not passing.tolerated_by(tolerations) and tolerating(taints, tolerations) == tolerations


@given(st.text("a,=!() \n", max_size=6), st.text("a,=!() \n", max_size=6))
def test_a_selector_that_is_accepted_holds_no_selector_syntax(key, value):
    problems = []
    selector = parse_selector({key: value}, problems)
    assert problems or selector_text(selector).replace("a", "") == "="


@pytest.mark.parametrize(
    ("product", "model"),
    [
        ("Tesla-V100-SXM2-16GB", "v100"),
        ("NVIDIA-A100-SXM4-80GB", "a100-80gb"),
        ("NVIDIA-A100-SXM4-40GB", "a100"),
        ("NVIDIA-L4-SHARED", "l4"),
        ("NVIDIA-L40S", "l40s"),
        ("nvidia-h100-mega-80gb", "h100-mega"),
    ],
)
def test_product_names(product, model):
    assert model_of_product(product).name == model


def test_a_pod_holds_what_the_scheduler_counts():
    def container(gpus, **more):
        return {"resources": {"limits": {"nvidia.com/gpu": str(gpus), "nvidia.com/gpu-vm-A100": "1"}}, **more}

    sidecar = container(1, restartPolicy="Always")
    assert held_gpus(
        {"spec": {"initContainers": [sidecar, container(1)], "containers": [container(1), container(1)]}}
    ) == {"nvidia.com/gpu": 3}
    assert held_gpus({"spec": {"initContainers": [sidecar, container(4)], "containers": [container(1)]}}) == {
        "nvidia.com/gpu": 5
    }
