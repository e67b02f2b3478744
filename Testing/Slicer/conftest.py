import pytest

from Application.scenario_data import ScenarioData
from support.paths import REPOSITORY_ROOT


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    """One host, with one worker, for all the tests of a process."""
    from support.host.application import SlicerHost

    application = SlicerHost(tmp_path_factory.mktemp("slicer"))
    application.load_module(REPOSITORY_ROOT / "LAShapeModel" / "LAShapeModel.py")
    yield application
    application.app.aboutToQuit.emit()


@pytest.fixture
def host(application):
    """The host with an empty scene. An exception in a slot or observer, or a VTK warning, fails the test."""
    from support.host.pythonqt import captured_errors

    captured_errors.clear()
    yield application
    application.scene.Clear(0)
    application.process_events()
    assert not captured_errors, captured_errors[0]


@pytest.fixture
def logic(host):
    return host.module.LAShapeModelLogic()


@pytest.fixture
def user(host):
    """A simulated user at the open panel."""
    from support.host.host_user import create_host_user

    user = create_host_user(host)
    yield user
    user.widget.cleanup()


@pytest.fixture
def scenario_data(demo, study, tmp_path):
    return ScenarioData.from_demo(demo, study, tmp_path / "work")
