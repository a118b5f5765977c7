"""The images that a cluster needs, for copying them to a registry."""

from __future__ import annotations

from collections.abc import Iterable

from .._documents import Json
from .._registry import moved


def mirror_list(images: Iterable[str], public: Iterable[str], registry: str | None) -> list[Json]:
    """`public` are the repositories or images that were moved to `registry`, by their public names."""
    origins = sorted(((moved(name, registry), name) for name in public), key=lambda pair: -len(pair[0]))

    def source(image: str) -> str:
        return next((name + image.removeprefix(new) for new, name in origins if image.startswith(new)), image)

    return [{"source": source(image), "target": image} for image in sorted(set(images))]
