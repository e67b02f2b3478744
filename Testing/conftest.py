import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

import lashape

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # Shrinking an example that holds a whole atrium takes minutes.
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")
collect_ignore = ["support/host"]
pytest.register_assert_rewrite("support.assertions")


@pytest.fixture(scope="session")
def data():
    """The directory of real scans."""
    if not os.environ.get("LASHAPE_DATA"):
        pytest.skip("LASHAPE_DATA is not set")
    return Path(os.environ["LASHAPE_DATA"]).resolve()


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A finished demo `Build`, with its study and scan. Tests must not modify it."""
    return lashape.demo(tmp_path_factory.mktemp("demo"), subjects=6, scan=True)


@pytest.fixture
def study(demo, tmp_path):
    """A study of four synthetic subjects, which a test may modify."""
    directory = tmp_path / "study"
    directory.mkdir()
    for path in (demo.folder / "study").glob("synthetic_0[1-4].*"):
        shutil.copy(path, directory)
    return directory


@pytest.fixture
def real_images(data, tmp_path_factory):
    """A study of three held-out real scans, with their seeds."""
    directory = tmp_path_factory.mktemp("images")
    for name in ("la_007", "la_010", "la_014"):
        shutil.copy(data / "ssfp" / "images" / f"{name}.nrrd", directory)
    shutil.copy(data / "ssfp" / "cases.csv", directory / "seeds.csv")
    return directory
