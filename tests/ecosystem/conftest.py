import shutil
import subprocess

import pytest

from tests.integration.conftest import *  # noqa: F403
from tests.lab.programs import ROOT

from .commands import output_of


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A repository whose one commit is the working tree."""
    ignored = shutil.ignore_patterns(".git", *(ROOT / ".gitignore").read_text().replace("/", "").split())
    folder = shutil.copytree(ROOT, tmp_path_factory.mktemp("source") / "clone", symlinks=True, ignore=ignored)
    identity = ["-c", "user.name=lab", "-c", "user.email=lab@lab.invalid"]
    for arguments in (["init", "--quiet"], ["add", "."], [*identity, "commit", "--quiet", "--message=All"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def tarball(tmp_path_factory):
    """Built in place, where there are virtual environments and caches to leave out."""
    folder = tmp_path_factory.mktemp("built")
    output_of("ansible-galaxy", "collection", "build", ROOT, cwd=folder)
    return next(folder.glob("*.tar.gz"))
