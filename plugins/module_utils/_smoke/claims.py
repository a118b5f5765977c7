"""The claim templates through which test pods get GPUs that DRA offers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from .._http import segment
from .._kube.client import OWNED, Kube, selector_text
from .._kube.dra import CLASSES, claim_template, dra_api
from .._kube.pods import SMOKE_LABEL
from .._kube.workload import Seat


@contextmanager
def claiming(kube: Kube, namespace: str, run_id: str, seats: Mapping[str, Seat]) -> Iterator[dict[str, Seat]]:
    """Yields the seats with templates of this run's own. Kubernetes removes each claim with its pod."""
    classes = {name for seat in seats.values() for name in seat.resources} & set(CLASSES.values())
    if not classes or not (api := dra_api(kube)):
        yield dict(seats)
        return
    templates = f"{api}/namespaces/{segment(namespace)}/resourceclaimtemplates"
    # A killed run's too.
    marked = f"{selector_text(OWNED)},{SMOKE_LABEL}"
    own = {name: replace(seat, template_prefix=f"gpuready-smoke-{run_id}") for name, seat in seats.items()}
    try:
        kube.delete(templates, labelSelector=marked)
        for name in classes:
            metadata = {"name": next(iter(own.values())).template(name), "labels": {**OWNED, SMOKE_LABEL: run_id}}
            kube.create(templates, claim_template(api, metadata, name))
        yield own
    finally:
        kube.delete(templates, labelSelector=f"{SMOKE_LABEL}={run_id}")
