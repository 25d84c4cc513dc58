"""A Python environment's CUDA packages, read from their files, and the NVRTC that it would load."""

import glob
import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Installer, Nvrtc, Python
from gpudoctor.model.options import SourcedValue
from gpudoctor.model.records import from_data
from gpudoctor.probe.child import ask_child
from gpudoctor.probe.failure import failure
from gpudoctor.probe.path_child import description
from gpudoctor.system.files import read_if_present
from gpudoctor.system.limits import raise_if_tool_exhausted
from gpudoctor.system.package_sources import read_sources
from gpudoctor.system.process import log_command
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain import archs, gencode
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.versions import major

_NVRTC_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "PYTHONPATH")


class Interpreter(NamedTuple):
    """A Python, as it describes itself."""

    python: Python
    folders: list[str]
    # The program itself, where `python.path` may be a shim; and its tag, such as cp313t.
    executable: str = ""
    abi: str = ""
    version: str = ""
    # Where it would have Python.h.
    headers: str = ""
    # It is no environment, but an installation that others may rely on.
    is_system: bool = False


def active_environment(environ: Mapping[str, str]) -> SourcedValue | None:
    """The virtual or conda environment that is activated, if it has a Python."""
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if (prefix := environ.get(name)) and os.path.exists(f"{prefix}/bin/python"):
            return SourcedValue(prefix, name, "environment")
    return None


def find_interpreter(chosen: SourcedValue | None, workspace: Workspace, *, own: bool = False) -> Interpreter:
    """The one that was named; or else the active one, unless gpudoctor's `own` is wanted; or else its own."""
    chosen = chosen or (None if own else active_environment(workspace.environ))
    is_active = bool(chosen and chosen.origin != "named")
    if not chosen or (is_active and os.path.realpath(chosen.value) == os.path.realpath(sys.prefix)):
        return _described(Python("ok", path=sys.executable, active=is_active), description())
    name = os.path.join(chosen.value, "bin", "python") if os.path.isdir(chosen.value) else chosen.value
    if not (path := workspace.which(name)):
        raise UsageError(f"{chosen.source} names '{chosen.value}', which is not a Python interpreter or environment")
    python = Python("ok", path=path, named=not is_active, active=is_active)
    answer, result = ask_child([path], "path_child.py", [], workspace)
    if answer is None:
        state, detail = failure(path, result)
        return Interpreter(replace(python, state=state, detail=detail), [])
    return _described(python, answer)


def usable_interpreter(chosen: SourcedValue | None, workspace: Workspace) -> Interpreter:
    """The same, but one that does not answer raises UsageError."""
    interpreter = find_interpreter(chosen, workspace)
    if interpreter.python.state != "ok":
        raise UsageError(f"cannot ask that Python where it imports from: {interpreter.python.detail}")
    return interpreter


def _described(python: Python, answer: Mapping[str, Any]) -> Interpreter:
    prefix, folders = answer["prefix"], list(filter(None, answer["path"]))
    installer: Installer = "pip"
    if re.search("(?m)^uv = ", read_if_present(f"{prefix}/pyvenv.cfg")):
        installer = "uv"
    elif not any(os.path.isdir(f"{folder}/pip") for folder in folders):
        installer = "none"
    is_system = answer["is_base"] and not os.path.isdir(f"{prefix}/conda-meta")
    python = replace(python, prefix=prefix, installer=installer)
    return Interpreter(
        python, folders, answer["executable"], answer["abi"], answer["version"], answer["headers"], is_system
    )


def probe_python(chosen: SourcedValue | None, workspace: Workspace, *, own: bool) -> tuple[Python, list[str]]:
    """The environment, and the folders that it imports from."""
    python, folders, *_ = find_interpreter(chosen, workspace, own=own)
    if python.state != "ok":
        return python, folders
    python = read_packages(python, folders)
    site_packages = tuple(
        folder for folder in folders if folder.endswith("-packages") or os.path.isdir(f"{folder}/nvidia")
    )
    home = _torch_cuda_home(workspace) if python.torch_cuda else ""
    has_headers = not home or any(os.path.exists(f"{root}/include/cuda_runtime.h") for root in (home, "/usr"))
    return replace(
        python, site_packages=site_packages, torch_cuda_home=home, torch_home_has_headers=has_headers
    ), folders


def _torch_cuda_home(workspace: Workspace) -> str:
    """As cpp_extension guesses it: from where nvcc lies on PATH, even if that is only a wrapper."""
    nvcc = workspace.which("nvcc")
    guess = os.path.dirname(os.path.dirname(nvcc)) if nvcc else "/usr/local/cuda"
    return workspace.environ.get("CUDA_HOME") or workspace.environ.get("CUDA_PATH") or guess


def read_packages(python: Python, folders: Sequence[str]) -> Python:
    """The environment with its CuPy, its torch, and the sources of what no index supplied."""
    sources = read_sources(folders)
    for folder in filter(os.path.isdir, folders):
        names = glob.glob("cupy*.dist-info", root_dir=folder)
        found = (re.fullmatch(r"(cupy(?:[_-](?:cuda|rocm)\w+)?)-(.+)\.dist-info", name) for name in sorted(names))
        if not python.cupy:
            python = replace(python, cupy={match[1].replace("_", "-"): match[2] for match in found if match})
        if not python.cupy and os.path.isfile(os.path.join(folder, "cupy", "__init__.py")):
            python = replace(python, cupy={"cupy": "from source"})
        if not python.torch and (versions := read_if_present(os.path.join(folder, "torch", "version.py"))):
            python = _with_torch(python, versions, os.path.join(folder, "torch"))
            if not glob.glob("torch-*.dist-info", root_dir=folder):
                sources.setdefault("torch", "")
    return replace(python, sources=sources)


def _with_torch(python: Python, version_file: str, folder: str) -> Python:
    build_config = read_if_present(f"{folder}/include/ATen/cuda/CUDAConfig.h")
    standards = re.findall(r"""['"]-std=c\+\+([0-9]{2})['"]""", read_if_present(f"{folder}/utils/cpp_extension.py"))
    values = dict(re.findall(r"""(?m)^(__version__|cuda)\b[^=\n]*= *['"]([^'"]+)""", version_file))
    flags = [f"-gencode={target}" for target in re.findall(r"arch=\w+,code=\w+", build_config)]
    built_for = gencode.arch_list_of(CompilerCall.of_flags("nvcc", flags))
    return replace(
        python,
        torch=values.get("__version__", ""),
        torch_cuda=values.get("cuda", ""),
        torch_archs=archs.parse_list(built_for) if built_for else (),
        torch_folder=folder,
        torch_std=max(map(int, standards), default=None),
    )


def probe_nvrtc(python: Python, folders: Sequence[str], toolkit_root: str, workspace: Workspace) -> Nvrtc:
    """Load NVRTC in that environment's interpreter, and compile a kernel with it."""
    if python.state != "ok":
        return Nvrtc()
    variables = [workspace.environ.get(name, "") for name in _NVRTC_VARIABLES]
    is_old_cupy = any(0 < major(version) < 14 for version in python.cupy.values())
    key = ["nvrtc", python.path, list(folders), toolkit_root, variables, is_old_cupy]
    started = time.time_ns()
    if entry := workspace.cache.get(key):
        log_command([python.path, "nvrtc_child.py", toolkit_root], (time.time_ns() - started) / 1e9, "cached")
        return from_data(Nvrtc, entry.value, "NVRTC")
    # NVRTC loads the driver too.
    answer, result = ask_child([python.path], "nvrtc_child.py", [toolkit_root], workspace, workspace.driver_timeout)
    if answer is None:
        return Nvrtc(*failure("loading NVRTC", result))
    if is_old_cupy and "/nvidia/" in answer.get("path", ""):
        by_name = ask_child([python.path], "nvrtc_child.py", ["--by-name", os.path.basename(answer["path"])], workspace)
        answer["only_in_wheel"] = by_name[0] == {"found": False}
    nvrtc = from_data(Nvrtc, answer, "NVRTC")
    if nvrtc.state == "failed":
        raise_if_tool_exhausted("NVRTC", nvrtc.detail, crashed=False)
    else:
        workspace.cache.put(key, answer, _nvrtc_inputs(nvrtc, folders, [toolkit_root, *variables]), started)
    return nvrtc


def _nvrtc_inputs(nvrtc: Nvrtc, folders: Sequence[str], roots: Sequence[str]) -> list[str]:
    """Every place where another NVRTC could appear, and the files of the one that was found."""
    places = [*folders, *(os.path.join(folder, "nvidia") for folder in folders), os.path.dirname(nvrtc.path)]
    places += [path for folder in folders for path in glob.glob(os.path.join(glob.escape(folder), "nvidia/*/lib"))]
    for root in filter(None, os.pathsep.join(roots).split(os.pathsep)):
        places += [root, os.path.join(root, "lib"), os.path.join(root, "lib64")]
    libraries = [path for place in places if place for path in glob.glob(f"{glob.escape(place)}/libnvrtc*")]
    return ["/etc/ld.so.cache", os.path.join(os.path.dirname(__file__), "nvrtc_child.py"), *places, *libraries]
