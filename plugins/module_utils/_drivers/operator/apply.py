"""The writes that install, change and remove the operator's release."""

from __future__ import annotations

from ..._documents import Json, dig
from ..._errors import GpuReadyError, ignoring
from ..._findings import Finding
from ..._kube.client import OWNED, Kube, path, selector_text
from ..._kube.watch import Query, Watches
from ..._run import Run
from ..._wait import Deadline, in_parallel
from .chart import Chart
from .helm import HOOK_SECONDS, Helm
from .plan import OperatorPlan
from .release import Installed, find_installed

# Our own Helm runs end within their hook timeout. Someone else's may be waiting for drivers to build.
_ABANDONED_AFTER = {True: HOOK_SECONDS + 30, False: 1800}


def settled_install(kube: Kube, namespace: str | None, deadline: Deadline, run: Run) -> Installed | None:
    """A pending release may be someone's live run: wait until it ends or is too old for that."""
    with Watches(kube) as watches:
        for _change in watches.changes(deadline):
            installed = find_installed(kube, namespace)
            release = installed and installed.release
            if not (installed and release and release.status.startswith("pending")) or run.check_mode:
                return installed
            if release.age > _ABANDONED_AFTER[release.ours]:
                return installed
            run.progress(f"Helm release {release.name} is {release.status}; waiting for that run")
            watches.items(Query(path("secrets", installed.namespace), f"owner=helm,name={release.name}"))
    raise GpuReadyError(Finding("timed_out", "another Helm run still holds the operator's release"))


def render(helm: Helm, plan: OperatorPlan, chart: Chart) -> None:
    """Finds what the chart itself refuses, before anything is written."""
    offline = ("--kube-version=1.34.0", "--api-versions=resource.k8s.io/v1/DeviceClass")
    helm.run(
        "template",
        plan.release_name,
        str(chart.location),
        f"--namespace={plan.namespace}",
        *offline,
        values=plan.values,
    )


def deploy(kube: Kube, helm: Helm, plan: OperatorPlan, chart: Chart, installed: Installed | None) -> None:
    release = installed.release if installed else None
    if release and release.status.startswith("pending"):
        # Helm refuses to touch a pending release. Without the record it adopts what that run had made.
        kube.delete(release.record)
    if not release or release.version != plan.version:
        _refresh_crds(kube, chart, plan.values)
    ours = [f"--labels={selector_text(OWNED)}"] if not release or release.ours else []
    options = ("--install", "--reset-values", f"--namespace={plan.namespace}", f"--timeout={HOOK_SECONDS}s", *ours)
    helm.run("upgrade", plan.release_name, str(chart.location), *options, values=plan.values)


def _refresh_crds(kube: Kube, chart: Chart, values: Json) -> None:
    """Helm creates missing CRDs but never updates one, and an old one rejects a new chart's fields."""
    if kube.get(path("customresourcedefinitions", name="clusterpolicies.nvidia.com")):
        own_discovery = dig(values, "nfd", "enabled") is not False
        crds = [crd for crd in chart.crds() if own_discovery or crd["spec"]["group"].endswith("nvidia.com")]
        in_parallel(lambda crd: kube.apply("customresourcedefinitions", crd), crds)


def uninstall(kube: Kube, helm: Helm, installed: Installed, name: str) -> None:
    # The hooks run the operator's image, and hang if that cannot be pulled. A GPUCluster needs them, though.
    skip_hooks = not dig(installed.controller, "status", "readyReplicas")
    with ignoring(404):
        skip_hooks = skip_hooks and not next(kube.items("/apis/nvidia.com/v1alpha1/gpuclusters"), None)
    options = (f"--namespace={installed.namespace}", f"--timeout={HOOK_SECONDS}s", "--ignore-not-found")
    helm.run("uninstall", name, *options, *(["--no-hooks"] if skip_hooks else []))
