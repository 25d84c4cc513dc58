import os
import shutil
import sys

import pytest

from gpudoctor.probe.system import RECORDED_VARIABLES
from support import HAS_GPU, MISCOMPILES


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not HAS_GPU:
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


def pytest_runtest_setup(item):
    # In CI a skip would pass with those tests never run.
    stop = pytest.fail if os.environ.get("GPUDOCTOR_REQUIRE_TOOLS") else pytest.skip
    if item.get_closest_marker("gcc_12_2") and not MISCOMPILES:
        stop("needs g++ 12.2 on PATH, which miscompiles the store-merging trial")
    for marker in item.iter_markers("needs"):
        if not shutil.which(marker.args[0]):
            stop(f"needs {marker.args[0]} on PATH")


@pytest.fixture(scope="session", autouse=True)
def clean_environment(tmp_path_factory):
    """No setting of the developer's reaches a test, and all tests share one cache, as runs side by side do."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        for name in {*RECORDED_VARIABLES, "MAKEFLAGS", "MAKELEVEL", "CFLAGS"} - {"LD_LIBRARY_PATH"}:
            patch.delenv(name, raising=False)
        patch.setenv("XDG_CACHE_HOME", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"))
        patch.setenv("XDG_DATA_HOME", str(base / "data"))
        # Last, so that the environment's cmake, meson, ninja and hadolint serve only where the machine has none.
        patch.setenv("PATH", os.pathsep.join([os.environ["PATH"], os.path.dirname(sys.executable)]))
        yield


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
