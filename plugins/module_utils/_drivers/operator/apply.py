"""The writes that install, change and remove the operator's release."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress

from ..._diagnosis.engine import is_controller
from ..._diagnosis.examiner import Examiner, warnings_in
from ..._diagnosis.symptoms import newest_by_object
from ..._documents import Json, dig
from ..._errors import GpuReadyError, ignoring
from ..._findings import Finding
from ..._kube.client import OWNED, Kube, path, selector_text
from ..._kube.nodes import seconds_since
from ..._kube.pods import is_ready
from ..._kube.watch import Query, Watches
from ..._run import Run
from ..._wait import Deadline, in_parallel
from .chart import Chart
from .helm import HOOK_SECONDS, Helm
from .lease import SILENT_SECONDS, heartbeat, lease_path
from .plan import OperatorPlan
from .release import CONTROLLER_LABEL, Installed, find_installed

# Someone else's Helm may be waiting for drivers to build.
_ABANDONED_SECONDS = 1800
_UNINSTALL_HOOK_SECONDS = 60
_GONE = re.compile(r"release: not found$|purge the release: .* not found$")


def settled_install(kube: Kube, namespace: str | None, deadline: Deadline, run: Run) -> Installed | None:
    """A pending release may be someone's live run: wait until it ends, falls silent, or is too old for that."""
    renewed, silence = None, Deadline(SILENT_SECONDS)
    with Watches(kube) as watches:
        for _change in watches.changes(deadline):
            installed = find_installed(kube, namespace)
            release = installed and installed.release
            if not (installed and release) or run.check_mode:
                return installed
            latest = dig(kube.get(lease_path(installed.namespace)), "spec", "renewTime")
            if not release.status.startswith("pending"):
                if latest:
                    # A run that is alive renews it anyway.
                    kube.delete(lease_path(installed.namespace))
                return installed
            if latest != renewed:
                renewed, silence = latest, Deadline(SILENT_SECONDS)
            # A lease from long before this revision began is of another run.
            killed = renewed and silence.passed and seconds_since(renewed) < release.age + SILENT_SECONDS
            if killed or release.age > _ABANDONED_SECONDS:
                return installed
            run.progress(f"Helm release {release.name} is {release.status}; waiting for that run")
            watches.items(Query(path("secrets", installed.namespace), f"owner=helm,name={release.name}"))
    raise GpuReadyError(Finding("timed_out", "another Helm run still holds the operator's release"))


def render(helm: Helm, plan: OperatorPlan, chart: Chart) -> str:
    """Finds what the chart itself refuses, before anything is written."""
    offline = ("--kube-version=1.34.0", "--api-versions=resource.k8s.io/v1/DeviceClass")
    return helm.run(
        "template",
        plan.release_name,
        str(chart.location),
        f"--namespace={plan.namespace}",
        *offline,
        values=plan.values,
    )


def deploy(kube: Kube, helm: Helm, plan: OperatorPlan, chart: Chart, installed: Installed | None) -> None:
    release = installed.release if installed else None
    if release and release.status.startswith(("pending", "uninstalling")):
        # Helm refuses to touch a pending release. Without the record it adopts what that run had made.
        kube.delete(release.record)
    if not release or release.version != plan.version:
        _refresh_crds(kube, chart, plan.values)
    ours = [f"--labels={selector_text(OWNED)}"] if not release or release.ours else []
    options = ("--install", "--reset-values", f"--namespace={plan.namespace}", f"--timeout={HOOK_SECONDS}s", *ours)
    # The chart's one hook here updates the CRDs, which is done, and hangs if its image cannot be pulled.
    hooks = [] if plan.values.get("extraObjects") else ["--no-hooks"]
    # Server-side, Helm 4 leaves a null where a chart version drops a section's last field, and the CRD refuses that.
    as_helm_3 = ["--server-side=false"] if release and not helm.run("version", "--short").startswith("v3") else []
    with heartbeat(kube, plan.namespace):
        helm.run("upgrade", plan.release_name, str(chart.location), *options, *hooks, *as_helm_3, values=plan.values)


def await_controller(kube: Kube, watches: Watches, namespace: str, deadline: Deadline, run: Run) -> None:
    """While a new controller cannot start, the old one goes on and all looks well."""
    examiner, verdict = Examiner(kube), None
    for _change in watches.changes(deadline):
        deployments = watches.items(Query(path("deployments", namespace), CONTROLLER_LABEL))
        if all(map(_is_rolled_out, deployments)):
            return
        starting = [pod for pod in watches.items(Query(path("pods", namespace))) if not is_ready(pod)]
        verdict, _uid = examiner.operator(
            namespace, starting, newest_by_object(watches.items(warnings_in(namespace)))
        ) or (None, "")
        if verdict and verdict.final_after == 0 and not _is_outdated(starting, deployments):
            raise GpuReadyError(verdict.finding)
        run.progress("waiting for the operator's controller")
    timeout = Finding("timed_out", f"the operator's controller was not ready after {deadline.seconds} s")
    raise GpuReadyError(*([verdict.finding] if verdict else []), timeout)


def _is_rolled_out(deployment: Json) -> bool:
    counts = {dig(deployment, "status", kind, default=0) for kind in ("replicas", "updatedReplicas", "readyReplicas")}
    return len(counts) == 1 and dig(deployment, "status", "observedGeneration") == deployment["metadata"]["generation"]


def _is_outdated(pods: Sequence[Json], deployments: Sequence[Json]) -> bool:
    """A controller that failed before this run may still be there beside its successor, or ahead of it."""
    return sum(map(is_controller, pods)) > 1 or any(
        dig(each, "status", "observedGeneration") != each["metadata"]["generation"]
        or not dig(each, "status", "updatedReplicas")
        for each in deployments
    )


def _refresh_crds(kube: Kube, chart: Chart, values: Json) -> None:
    """Helm creates missing CRDs but never updates one, and an old one rejects a new chart's fields."""
    if kube.get(path("customresourcedefinitions", name="clusterpolicies.nvidia.com")):
        own_discovery = dig(values, "nfd", "enabled") is not False
        crds = [crd for crd in chart.crds() if own_discovery or crd["spec"]["group"].endswith("nvidia.com")]
        in_parallel(lambda crd: kube.apply("customresourcedefinitions", crd), crds)


def uninstall(kube: Kube, helm: Helm, installed: Installed, name: str) -> None:
    """The hooks tidy up, but hang if their images cannot be pulled. Only a GPUCluster cannot go without them."""

    def remove(option: str) -> None:
        # Helm's own --ignore-not-found also ignores every failure to read the release.
        try:
            helm.run("uninstall", name, f"--namespace={installed.namespace}", option)
        except GpuReadyError as error:
            if not _GONE.search(error.findings[0].evidence):
                raise

    with ignoring(404):
        if next(kube.items("/apis/nvidia.com/v1alpha1/gpuclusters"), None):
            remove(f"--timeout={HOOK_SECONDS}s")
            return
    if (
        installed.controller
        and dig(installed.controller, "status", "readyReplicas")
        and _is_rolled_out(installed.controller)
    ):
        with suppress(GpuReadyError):
            remove(f"--timeout={_UNINSTALL_HOOK_SECONDS}s")
            return
    remove("--no-hooks")
