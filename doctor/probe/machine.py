"""All the probes, side by side."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import CMake, Driver, Facts, Host, Nvrtc, Python, State, System, Toolkit
from gpudoctor.model.options import Options, make_request
from gpudoctor.probe.driver import probe_driver
from gpudoctor.probe.host import asked_for, probe_host
from gpudoctor.probe.python import probe_nvrtc, probe_python
from gpudoctor.probe.system import probe_cmake, probe_system, recorded_environment
from gpudoctor.probe.toolkit import DryRun, probe_toolkit
from gpudoctor.system.workspace import Workspace

T = TypeVar("T")


def probe_machine(options: Options, workspace: Workspace) -> Facts:
    request = make_request(options, workspace.environ)
    choices = asked_for(options.host_compiler, request, workspace)
    ccbin = ["-ccbin", choices[-1].value] if choices else []
    wants_cuda = not options.cpu_only

    def guarded(wanted: bool, probe: Callable[[], T], blank: Callable[[State, str], T]) -> T:
        """A probe that breaks is one row of the report, and takes no other with it."""
        try:
            return probe() if wanted else blank("unknown", "")
        except UsageError:
            raise
        except Exception as error:
            return blank("failed", f"the probe broke: {error!r}")

    with ThreadPoolExecutor(3) as pool:
        driver = pool.submit(
            guarded,
            wants_cuda and "driver" not in options.assume,
            lambda: probe_driver(workspace),
            lambda *why: (Driver(*why), ()),
        )
        cmake = pool.submit(guarded, wants_cuda, lambda: probe_cmake(workspace), CMake)
        toolkit, dry_run = guarded(
            wants_cuda and "nvcc" not in options.assume,
            lambda: probe_toolkit(options.nvcc, ccbin, workspace),
            lambda *why: (Toolkit(*why), DryRun({}, [])),
        )
        host = pool.submit(
            guarded,
            not {"gcc", "clang"} & set(options.assume),
            lambda: probe_host(choices, request, dry_run, workspace),
            Host,
        )
        no_folders: list[str] = []
        python, folders = guarded(
            wants_cuda, lambda: probe_python(options.python, workspace), lambda *why: (Python(*why), no_folders)
        )
        return Facts(
            system=guarded(True, lambda: probe_system(workspace.environ), lambda *_: System("Linux")),
            toolkit=toolkit,
            nvrtc=guarded(wants_cuda, lambda: probe_nvrtc(python, folders, toolkit.root, workspace), Nvrtc),
            host=host.result(),
            driver=driver.result()[0],
            gpus=driver.result()[1],
            cmake=cmake.result(),
            python=python,
            environment=recorded_environment(workspace.environ),
            request=request,
        )
