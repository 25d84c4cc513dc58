"""All the probes, side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import CMake, Driver, Facts, Gpu, Host, Nvrtc, Python, Request, State, System, Toolkit
from gpudoctor.model.options import Options, SourcedValue
from gpudoctor.probe.cmake import probe_cmake
from gpudoctor.probe.driver import probe_driver
from gpudoctor.probe.host import asked_for, probe_host
from gpudoctor.probe.jit import probe_jit_compilers
from gpudoctor.probe.libraries import probe_libraries
from gpudoctor.probe.python import probe_nvrtc, probe_python
from gpudoctor.probe.request import probe_request, with_host_arguments
from gpudoctor.probe.system import probe_system, recorded_environment
from gpudoctor.probe.toolkit import DryRun, probe_toolkit
from gpudoctor.system.limits import as_exhaustion
from gpudoctor.system.workspace import Workspace

T = TypeVar("T")


def probe_machine(options: Options, workspace: Workspace) -> Facts:
    """What is installed, and what is asked for. A tool that is assumed, or not needed, stays "unknown"."""
    request = probe_request(options, workspace)
    choices = asked_for(options.host_compiler, request, workspace)
    wants_cuda = not options.cpu_only

    def driver_and_gpus() -> tuple[Driver, tuple[Gpu, ...]]:
        wanted = wants_cuda and "driver" not in options.assume
        return _guarded(wanted, lambda: probe_driver(workspace), lambda *why: (Driver(*why), ()))

    def python_and_folders() -> tuple[Python, list[str]]:
        return _guarded(
            wants_cuda,
            lambda: probe_python(options.python, workspace, own=options.runs_operators),
            lambda *why: (Python(*why), []),
        )

    with ThreadPoolExecutor(3) as pool:
        driver = pool.submit(driver_and_gpus)
        cmake = pool.submit(_guarded, wants_cuda, lambda: probe_cmake(workspace), CMake)
        toolkit, dry_run = _toolkit(choices, options, workspace)
        host = pool.submit(_host, choices, request, dry_run, options, workspace)
        python, folders = python_and_folders()
        facts = Facts(
            system=_guarded(True, lambda: probe_system(workspace.environ), lambda *_: System("Linux")),
            toolkit=toolkit,
            nvrtc=_guarded(wants_cuda, lambda: probe_nvrtc(python, folders, toolkit.root, workspace), Nvrtc),
            host=host.result(),
            driver=driver.result()[0],
            gpus=driver.result()[1],
            cmake=cmake.result(),
            python=python,
            lock=options.lock,
            environment=recorded_environment(workspace.environ),
            request=with_host_arguments(request, host.result(), workspace),
        )
    if wants_cuda and not options.runs_operators:
        facts = replace(facts, jit_compilers=probe_jit_compilers(facts, folders, options.assume, workspace))
    if wants_cuda and toolkit.state != "unknown":
        return replace(facts, libraries=probe_libraries(toolkit, facts.host, python.site_packages, workspace.environ))
    return facts


def probe_compilers(options: Options, workspace: Workspace) -> tuple[Toolkit, Host, Request]:
    """Only the compilers, and what is asked of them."""
    request = probe_request(options, workspace)
    choices = asked_for(options.host_compiler, request, workspace)
    toolkit, dry_run = _toolkit(choices, options, workspace)
    return toolkit, _host(choices, request, dry_run, options, workspace), request


def _toolkit(choices: Sequence[SourcedValue], options: Options, workspace: Workspace) -> tuple[Toolkit, DryRun]:
    wanted, host = not options.cpu_only and "nvcc" not in options.assume, choices[-1].value if choices else None
    return _guarded(
        wanted, lambda: probe_toolkit(options.nvcc, host, workspace), lambda *why: (Toolkit(*why), DryRun({}, []))
    )


def _host(
    choices: Sequence[SourcedValue], request: Request, dry_run: DryRun, options: Options, workspace: Workspace
) -> Host:
    wanted = "gcc" not in options.assume and "clang" not in options.assume
    return _guarded(wanted, lambda: probe_host(choices, request, dry_run, workspace), Host)


def _guarded(wanted: bool, probe: Callable[[], T], blank: Callable[[State, str], T]) -> T:
    """A probe that breaks is one row of the report, and takes no other with it."""
    try:
        return probe() if wanted else blank("unknown", "")
    except UsageError:
        raise
    except Exception as error:
        if exhaustion := as_exhaustion(error):
            raise exhaustion from error
        return blank("failed", f"the probe broke: {error!r}")
