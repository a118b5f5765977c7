"""A Helm repository on loopback, with the stand-in chart at the versions that the collection picks."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from .programs import program
from .web import serving

# The default driver of NVIDIA's chart at each version.
DEFAULT_DRIVERS = {"v24.6.2": "550.90.07", "v26.3.3": "580.126.20", "v26.7.0": "595.91.07"}


def package(source, version, folder):
    command = [
        program("helm"),
        "package",
        source,
        f"--version={version}",
        f"--app-version={version}",
        f"--destination={folder}",
    ]
    subprocess.run(command, check=True, capture_output=True)
    return folder / f"gpu-operator-{version}.tgz"


@contextmanager
def chart_repository(folder):
    """Yields its URL."""
    for version, driver in DEFAULT_DRIVERS.items():
        source = shutil.copytree(Path(__file__).parent / "chart", folder / version)
        (source / "values.yaml").write_text((source / "values.yaml").read_text().replace("DEFAULT_DRIVER", driver))
        package(source, version, folder)
    subprocess.run([program("helm"), "repo", "index", folder], check=True)

    def answer(_method, path, _headers, _body):
        file = folder / Path(path).name
        return (200, file.read_bytes()) if file.is_file() else (404, b"")

    with serving(answer) as port:
        yield f"http://127.0.0.1:{port}"
