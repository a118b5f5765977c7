import pytest

from tests.lab.control_plane import ControlPlane
from tests.lab.real_node import real_node


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("real") / "lab") as plane, real_node(plane.start(), gpus=2):
        yield plane
