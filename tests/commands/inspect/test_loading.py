"""`inspect` against the real loader, where glibc or a framework does more than search the listed folders."""

import re
import subprocess
from pathlib import Path

import pytest

from gpudoctor.binaries.elf import read_binary
from gpudoctor.binaries.search import SearchPaths
from support import as_json, environment, toolchains
from support.binaries import Environment, calling, cc, extension, wheel

DEFINING = "void f(void) {}"
LEVEL = "glibc-hwcaps/x86-64-v2"
TORCH_WITH_CALLS = """
def _preload_cuda_deps(folder, pattern):
    ctypes.CDLL(glob.glob(f"{HERE}/../nvidia/{folder}/lib/{pattern}")[0])

def _load_global_deps():
    ctypes.CDLL(f"{HERE}/lib/libtorch_global_deps.so")
    if "nvidia/cuda_runtime/lib/libcudart.so" not in open("/proc/self/maps").read():
        return
    _preload_cuda_deps("nvjitlink", "libnvJitLink.so.*[0-9]")
"""
TORCH_WITH_TABLE = """
def _preload_cuda_deps():
    for folder, pattern in [("cufile", "libcufile.so.*[0-9]"), ("nvjitlink", "libnvJitLink.so.*[0-9]")]:
        for path in glob.glob(f"{HERE}/../nvidia/{folder}/lib/{pattern}"):
            ctypes.CDLL(path)

def _load_global_deps():
    try:
        ctypes.CDLL(f"{HERE}/lib/libtorch_global_deps.so")
        %s
    except OSError:
        _preload_cuda_deps()
"""


def inspect(*arguments, **variables):
    return as_json("inspect", *arguments, env=variables)


def succeeds(*command, **variables):
    return subprocess.run(command, env=environment(**variables), capture_output=True).returncode == 0


def linked_with(library, run_path):
    program = cc("p", calling("f"), library, f"-Wl,--enable-new-dtags,-rpath,{run_path}", shared=False)
    library.unlink()
    return program


@pytest.mark.parametrize("entry", ["$ORIGIN/$LIB", "${ORIGIN}/${PLATFORM}"])
@pytest.mark.parametrize("is_in_variable", [False, True])
def test_only_the_folder_that_the_loader_expands_a_token_to_will_do(entry, is_in_variable):
    program = linked_with(cc("libf.so", DEFINING), "/nowhere" if is_in_variable else entry)
    variables = {"LD_LIBRARY_PATH": entry if is_in_variable else None}
    traced = subprocess.run([program], env=environment(LD_DEBUG="libs", **variables), capture_output=True, text=True)
    right = re.findall(rf"trying file=({re.escape(str(program.parent))}/\S+)", traced.stderr)[-1]
    for wrong in {program.with_name(folder) / "libf.so" for folder in ("lib", "lib64", "x86_64")} - {Path(right)}:
        cc(wrong, DEFINING)
    assert not succeeds(program, **variables) and inspect(program, **variables).problems == ["dependency-missing"]
    cc(right, DEFINING)
    assert succeeds(program, **variables) and inspect(program, **variables).problems == []


@pytest.mark.parametrize(
    "sources",
    [{LEVEL: "", ".": DEFINING}, {LEVEL: DEFINING}, {"glibc-hwcaps/power9": "", ".": DEFINING}, {"tls": DEFINING}],
    ids=["stale", "only", "unsupported", "legacy"],
)
def test_the_subfolders_for_this_processor_are_searched_first(sources):
    program = linked_with(cc("libf.so", DEFINING), "$ORIGIN/lib")
    for folder, source in sources.items():
        cc(f"lib/{folder}/libf.so", source)
    assert (inspect(program).code == 0) == succeeds(program)


def test_the_cache_gives_the_best_level_that_the_processor_has():
    trace = "".join(f"trying file=/dev/null/lib/=/x/=/glibc-hwcaps/{level}/libc.so.6\n" for level in ("v3", "v2"))
    listing = "".join(f'\tlibf.so (libc6, hwcap: "{level}") => /{level}\n' for level in ("v2", "v3", "v4"))
    paths = SearchPaths({}, f"\tlibf.so (libc6,x86-64) => /plain\n{listing}", trace)
    assert paths.places("libf.so", read_binary("/bin/sh"), (), None)[:3] == ["/v3", "/v2", "/plain"]


@pytest.mark.parametrize("source", [calling("getpid"), ""], ids=["with libc", "alone"])
def test_packed_relocations_need_glibc_2_36_whether_or_not_a_version_says_so(source):
    flags = ["-Wl,-z,pack-relative-relocs", "-w", *([] if source else ["-nostdlib"])]
    library = cc("libf.so", f'const char* names[] = {{"a", "b"}}; {source}', *flags)
    assert [inspect(library, f"--assume=glibc={v}").problems for v in ("2.35", "2.36")] == [["glibc-too-old"], []]


@pytest.fixture
def asking():
    """A library that asks for an executable stack."""
    return cc("libjit.so", DEFINING, "-Wl,-z,execstack")


def test_an_executable_stack_is_refused_only_to_what_is_opened_late(asking):
    extension("ops.abi3.so", "f", flags=[asking, "-Wl,-rpath,$ORIGIN"])
    program = cc("p", calling("f"), asking, "-Wl,-rpath,$ORIGIN", shared=False)
    finding = inspect(".", "--assume=glibc=2.41").finding("executable-stack")
    assert finding["severity"] == "error"
    assert finding["remedies"][0]["commands"] == [["patchelf", "--clear-execstack", str(asking)]]
    assert inspect(asking, "--assume=glibc=2.41").ids("warning") == ["executable-stack"]
    assert inspect(program, "--assume=glibc=2.41").problems == inspect(".", "--assume=glibc=2.40").problems == []
    assert inspect(".", "--assume=glibc=2.41", GLIBC_TUNABLES="glibc.rtld.execstack=2").problems == []


@pytest.mark.toolchains
@pytest.mark.parametrize("stack", ["execstack", "noexecstack", "absent"])
def test_glibc_2_41_refuses_what_is_said_to_need_an_executable_stack(stack):
    library = cc("libjit.so", DEFINING, f"-Wl,-z,{stack.replace('absent', 'noexecstack')}")
    if stack == "absent":
        library.write_bytes(library.read_bytes().replace((0x6474E551).to_bytes(4, "little"), bytes(4), 1))
    source = "#include <dlfcn.h>\nint main(int n, char** words) { return !dlopen(words[1], RTLD_NOW); }"
    folder = toolchains.sysroot("2.41") / "usr/lib/x86_64-linux-gnu"
    command = [folder / "ld-linux-x86-64.so.2", "--library-path", folder, cc("p", source, shared=False), library]
    assert succeeds(*command) == (inspect(library, "--assume=glibc=2.41").problems == []) == (stack == "noexecstack")
    assert succeeds(*command, GLIBC_TUNABLES="glibc.rtld.execstack=2")


@pytest.mark.parametrize(
    ("code", "stale", "imports"),
    [
        (TORCH_WITH_CALLS, [], True),
        (TORCH_WITH_CALLS, ["libcudart.so.12"], False),
        (TORCH_WITH_TABLE % "_preload_cuda_deps()", [], True),
        (TORCH_WITH_TABLE % "", [], False),
    ],
    ids=["calls", "calls beside another runtime", "table", "table only after an error"],
)
def test_a_stale_library_matters_only_if_torch_does_not_open_its_wheels_first(code, stale, imports):
    venv, symbol, new_tags = Environment(), "__nvJitLinkComplete_12_8", "-Wl,--enable-new-dtags,-rpath,"
    runtime = cc(venv.site / "nvidia/cuda_runtime/lib/libcudart.so.12", "")
    linker = cc(venv.site / "nvidia/nvjitlink/lib/libnvJitLink.so.12", f"void {symbol}(void) {{}}")
    first = cc(venv.site / "torch/lib/libtorch_global_deps.so", "", runtime, f"{new_tags}{runtime.parent}")
    module = cc(venv.site / "torch/_C.abi3.so", calling(symbol), linker, f"{new_tags}{linker.parent}")
    start, end = "import ctypes, glob\nHERE = __path__[0]", f"_load_global_deps()\nctypes.CDLL('{module}')"
    (venv.site / "torch/__init__.py").write_text(f"{start}\n{code}\n{end}")
    venv.register("nvidia-libraries", "12.8", runtime, linker)
    venv.register("torch", "2.9.1", first, module, requires=["nvidia-libraries"])
    (folder,) = {cc(f"stale/{name}", "").parent for name in (linker.name, *stale)}
    assert succeeds(venv.python, "-c", "import torch", LD_LIBRARY_PATH=folder) == imports
    assert inspect("--python", venv.python, LD_LIBRARY_PATH=folder).problems == ["nvjitlink-too-old"] * (not imports)


@pytest.mark.parametrize(
    ("symbol", "code", "requires", "severity"),
    [
        ("aoti_torch_get_dim", "ctypes.CDLL(torch._C.__file__, ctypes.RTLD_GLOBAL)", ["torch"], None),
        ("aoti_torch_get_dim", "", ["torch"], "error"),
        ("aoti_torch_get_more", "ctypes.CDLL(torch._C.__file__, ctypes.RTLD_GLOBAL)", ["torch"], "error"),
        ("aoti_torch_get_more", "ctypes.CDLL(torch._C.__file__, ctypes.RTLD_GLOBAL)", [], "info"),
    ],
    ids=["opened globally", "not opened", "torch lacks it", "torch is optional"],
)
def test_a_module_that_calls_torch_and_links_none_of_it(symbol, code, requires, severity):
    venv = Environment()
    venv.with_torch("2.9.1", "12.8", "aoti_torch_get_dim")
    modules = extension(venv.site / "core/_bridge.abi3.so", symbol), extension(venv.site / "core/_main.abi3.so")
    (venv.site / "core/__init__.py").write_text(code)
    venv.register("core", "1", *modules, requires=requires)
    findings = inspect("--python", venv.python).json["findings"]
    assert [each["severity"] for each in findings if each["subject"] == "binaries"] == [severity] * bool(severity)


def test_a_bridge_to_torch_is_no_fault_in_a_wheel_or_where_there_is_no_torch():
    source = f'const char* note = "needs RTLD_GLOBAL"; {calling("aoti_torch_get_dim")} void PyInit__bridge(void) {{}}'
    name = wheel("ops-1.0-py3-none-any.whl", {"ops/_bridge.abi3.so": cc("_bridge.abi3.so", source).read_bytes()})
    findings = inspect(name, "--python", Environment().python).json["findings"]
    assert [each for each in findings if each["subject"] == "binaries"] == []


@pytest.mark.parametrize(
    ("tags", "copy", "code", "is_named"),
    [
        ("--enable-new-dtags", "9.0.0", "", True),
        ("--enable-new-dtags", "9.9.0", "", False),
        ("--disable-new-dtags", "9.0.0", "", False),
        ("--enable-new-dtags", "9.0.0", "ctypes.cdll.LoadLibrary(in_wheel / 'libcudnn.so.9')", False),
    ],
    ids=["older", "newer", "behind an RPATH", "opened by its path"],
)
def test_a_copy_that_shadows_a_library_which_is_opened_by_name(tags, copy, code, is_named):
    venv = Environment()
    own, other = cc(venv.site / "nvidia/cudnn/lib/libcudnn.so.9", ""), cc(f"other/libcudnn.so.{copy}", "")
    other.with_name(own.name).symlink_to(other)
    plugin = cc(venv.site / "jax_cuda12_plugin/_versions.so", "", f"-Wl,{tags},-rpath,{own.parent}")
    plugin.with_name("__init__.py").write_text(code)
    venv.register("nvidia-cudnn-cu12", "9.8.0.87", own)
    venv.register("jax-cuda12-plugin", "0.5.3", plugin, requires=["nvidia-cudnn-cu12>=9.1"])
    findings = inspect("--python", venv.python, LD_LIBRARY_PATH=other.parent).json["findings"]
    assert any(str(other.parent) in line for each in findings for line in each["evidence"]) == is_named
