"""`inspect` against the real loader and cuobjdump."""

import json
import os
import re
import shlex
import struct
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from gpudoctor.binaries import wheels
from gpudoctor.binaries.elf import read_binary, read_symbols
from gpudoctor.binaries.symbols import Reference
from gpudoctor.binaries.tags import wheel_fit
from gpudoctor.checks import builds
from gpudoctor.model.errors import UsageError
from gpudoctor.model.report import Remedy
from gpudoctor.system.package_sources import read_sources
from support import as_json, environment, gpudoctor, needs, needs_gpu, toolchains
from support.binaries import Environment, as_cuobjdump_counts, calling, cc, extension, gencode, kernel_object, wheel

OLD_STRING = "_ZN3c105ErrorC1ENS_14SourceLocationESs"
NEW_STRING = "_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
SET_DEVICE = "_ZN3c104cuda9SetDeviceEi"
ON_A_GPU = ("--assume", "gpu=8.6", "--assume", "driver=580")
MODULE, CPU = sysconfig.get_config_var("EXT_SUFFIX"), os.uname().machine


def inspect(*arguments, **options):
    return as_json("inspect", *arguments, **options)


def remedies(run, rule):
    return " ".join(remedy["text"] for remedy in run.finding(rule)["remedies"])


def starts(program, **variables):
    return subprocess.run([program], env=environment(**variables), capture_output=True).returncode == 0


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    targets = gencode("sm_80", "sm_90a", "sm_100f", "compute_120")
    return kernel_object(tmp_path_factory.mktemp("kernels") / "k.o", *targets)


@needs("nvcc")
def test_an_object_and_a_static_library_agree_with_cuobjdump(kernels):
    subprocess.run(["ar", "rc", "libk.a", kernels], check=True)
    artifacts = inspect(kernels, "libk.a").json["artifacts"]
    assert [(each["machine_code"], each["ptx"]) for each in artifacts] == [(["80", "90a", "100f"], ["120"])] * 2
    assert [each["images"] for each in artifacts] == [as_cuobjdump_counts(kernels), as_cuobjdump_counts("libk.a")]


@pytest.mark.toolchains
@pytest.mark.parametrize("version", ["12.0", "12.4", "12.6", "12.8", "12.9", "13.0", "13.2", "13.5"])
@pytest.mark.parametrize("flags", [[], ["-rdc=true"], ["-G"], ["-Xfatbin", "-compress-all"]], ids=" ".join)
def test_each_toolkits_code_agrees_with_cuobjdump(version, flags):
    # Today's cuobjdump calls some of 12.0's machine code invalid.
    cuobjdump = toolchains.cuobjdump("12.1") if version == "12.0" else None
    targets = gencode("sm_80", "sm_87", "sm_90a", "compute_90")
    built = kernel_object(
        "k.o", "-ccbin", toolchains.host("gcc-11.4.0"), *flags, *targets, nvcc=toolchains.nvcc(version)
    )
    assert inspect(built).json["artifacts"][0]["images"] == as_cuobjdump_counts(built, cuobjdump)


@needs("nvcc")
def test_an_object_in_a_folder_is_listed_under_its_own_name():
    Path("build").mkdir()
    built = kernel_object("build/k.o", *gencode("sm_80"))
    assert [Path(each["path"]).absolute() for each in inspect("build").json["artifacts"]] == [built.absolute()]


@needs("nvcc")
@pytest.mark.parametrize(
    ("gpu", "driver", "problems"),
    [
        ("8.6", "580", []),
        ("7.5", "580", ["no-kernel-image"]),
        ("10.3", "580", []),
        ("11.0", "580", ["no-kernel-image"]),
        ("12.1", "580", []),
        ("9.0", "570", ["driver-too-old"]),
    ],
)
def test_code_for_the_gpu_and_the_driver(kernels, gpu, driver, problems):
    run = inspect(kernels, "--assume", f"gpu={gpu}", "--assume", f"driver={driver}")
    assert (run.problems, run.code) == (problems, int(bool(problems)))


@needs("nvcc")
@needs_gpu
@pytest.mark.parametrize("target", ["sm_75", "sm_90", "sm_90a", "compute_75", "sm_100", "compute_120"])
def test_the_verdict_is_what_the_gpu_does(target):
    Path("p.cu").write_text("__global__ void k() {}\nint main() { k<<<1, 1>>>(); return cudaGetLastError() != 0; }")
    subprocess.run(["nvcc", "p.cu", "-o", "p", *gencode(target)], check=True)
    assert inspect("p").problems == ([] if starts("./p") else ["no-kernel-image"])


@pytest.mark.parametrize("style", ["gnu", "sysv", "both"])
@pytest.mark.parametrize("defined", [[], ["f", "long_f", "x" * 600]], ids=["none", "some"])
@pytest.mark.parametrize("in_memory", [0, 2**20])
def test_symbols_agree_with_nm(style, defined, in_memory, monkeypatch):
    monkeypatch.setattr("gpudoctor.binaries.elf._MOST_NAME_BYTES", in_memory)
    source = "void g(void); void h(void) __attribute__((weak)); __attribute__((used)) static void s(void) { g(); h(); }"
    source += "".join(f"void {name}(void) {{}}" for name in defined)
    symbols = read_symbols(read_binary(str(cc("libs.so", source, f"-Wl,--hash-style={style}"))))
    listed = subprocess.check_output(["nm", "-D", "libs.so"], text=True).splitlines()
    kinds = {line.split()[-1].partition("@")[0].encode(): line.split()[-2] for line in listed}
    found = {name for name in (*kinds, b"g", b"long_g") if symbols.defines(Reference(name))}
    assert found == {name for name in kinds if kinds[name] not in "Uw"}
    assert {each.name for each in symbols.references} == {name for name in kinds if kinds[name] == "U"} == {b"g"}


def versioned(source, script):
    Path("map").write_text(script)
    return cc("libf.so", f"int other(void) {{ return 0; }} {source}", *(["-Wl,--version-script=map"] * bool(script)))


SOLVE = "int solve(void) { return 0; }"
HIDDEN = 'int old(void) { return 0; } __asm__(".symver old,solve@%s");'
IN_V2 = "V1 { other; }; V2 { solve; } V1;"


@pytest.mark.parametrize(
    ("linked", "source", "script", "is_bound"),
    [
        # These two names have one hash.
        ("", "int solwD(void) { return 0; }", "", False),
        (IN_V2, SOLVE, "V1 { solve; }; V2 { other; } V1;", False),
        (IN_V2, SOLVE, "V1 { }; V2 { other; } V1;", True),
        (IN_V2, HIDDEN % "V2", IN_V2, True),
        ("", SOLVE, IN_V2, True),
        ("", HIDDEN % "V1", "V1 { }; V2 { other; } V1;", True),
        ("", HIDDEN % "V2", IN_V2, False),
    ],
)
def test_a_symbol_is_bound_by_name_and_version_as_the_loader_binds_it(linked, source, script, is_bound):
    program = cc("p", calling("solve"), versioned(SOLVE, linked), "-Wl,-rpath,$ORIGIN", shared=False)
    versioned(source, script)
    run = inspect(program)
    assert (starts(program), run.code == 0) == (is_bound, is_bound)
    assert is_bound or "solve" in run.finding("dependency-missing")["evidence"][0]


def test_a_variable_that_a_program_copies_has_to_be_in_its_library():
    source, flags = "extern int limit; int main(void) { return limit; }", ("-no-pie", "-fno-pie", "-Wl,-rpath,$ORIGIN")
    program = cc("p", source, cc("libf.so", "int limit;"), *flags, shared=False)
    assert starts(program) and inspect(program).code == 0
    cc("libf.so", "int bound;")
    assert not starts(program) and "limit" in inspect(program).finding("dependency-missing")["evidence"][0]


def test_only_the_extensions_that_python_cannot_import_are_errors():
    venv = Environment()
    opens_globally = "import ctypes; ctypes.CDLL(__path__[0] + '/libcore.so', ctypes.RTLD_GLOBAL)"
    for name, symbol, code in [
        ("sound", "PyErr_Clear", ""),
        ("lacking", "launch", ""),
        ("newer", "PyFuture_Get", ""),
        ("unlinked", "core", ""),
        ("preloading", "core", opens_globally),
        ("lazy", "launch", "import os, sys; sys.setdlopenflags(os.RTLD_LAZY)"),
    ]:
        folder = venv.site / name
        files = [extension(folder / f"_conv2d{MODULE}", symbol), extension(folder / f"_conv3d{MODULE}")]
        venv.register(name, "1", *files, cc(folder / "libcore.so", "void core(void) {}"))
        (folder / "__init__.py").write_text(f"{code}\nfrom . import _conv2d")

    def lacks_a_symbol(name):
        return b"undefined symbol" in subprocess.run([venv.python, "-c", f"import {name}"], capture_output=True).stderr

    failing = sorted(filter(lacks_a_symbol, (path.name for path in venv.site.iterdir() if "." not in path.name)))
    findings = inspect("--python", venv.python).json["findings"]
    named = sorted(each["title"].split()[0] for each in findings if each["id"] == "binary-mismatch")
    assert named == failing == ["lacking", "newer", "unlinked"]


def test_a_loose_library_may_get_its_symbols_from_its_program_and_pythons_from_another_python():
    run = inspect(cc("libplugin.so", calling("host_log")), extension("ops.abi3.so", "PyFuture_Get"))
    assert run.code == 0 and run.finding("binary-mismatch")["title"].endswith("supplies host_log")
    assert inspect("ops.abi3.so", "--python", sys.executable).problems == ["binary-mismatch"]


def test_a_module_for_another_python_matters_only_if_nothing_stands_in_for_it():
    venv, old = Environment(), f".cpython-38-{CPU}-linux-gnu.so"
    for name, suffixes in {"old": [old], "both": [old, MODULE], "compiled": [old, ".py"]}.items():
        venv.register(name, "1", *(extension(venv.site / f"{name}/_ops{suffix}") for suffix in suffixes))
    venv.register("opened", "1", cc(venv.site / f"opened/_ops{old}", ""))
    (venv.site / "opened/__init__.py").write_text("torch.ops.load_library(path)")
    venv.register("mixed", "1", extension(venv.site / f"mixed/_a{old}"), extension(venv.site / f"mixed/_b{MODULE}"))
    for arguments in (["--python", venv.python], ["venv"], [venv.site]):
        findings = [each for each in inspect(*arguments).json["findings"] if each["id"] == "no-wheel-for-platform"]
        assert {each["title"].split()[0]: each["severity"] for each in findings} == {"old": "error", "mixed": "warning"}


@pytest.mark.parametrize(
    ("tags", "abi", "fits", "glibc"),
    [
        ("cp313-cp313t-linux_x86_64", "cp313t", True, ""),
        ("cp313-cp313t-linux_x86_64", "cp313", False, ""),
        ("cp313-cp313-linux_x86_64", "cp313t", False, ""),
        ("cp39-abi3-manylinux2014_x86_64", "cp313", True, "2.17"),
        ("cp39-abi3-manylinux2014_x86_64", "cp313t", False, "2.17"),
        ("cp312-abi3-manylinux_2_34_x86_64", "cp311", False, "2.34"),
        ("cp37-cp37m-manylinux_2_28_x86_64.manylinux1_x86_64", "cp37m", True, "2.5"),
        ("py312-none-any", "cp311", False, ""),
        ("py2.py3-none-any", "cp311", True, ""),
        ("pp310-pypy310_pp73-linux_x86_64", "cp310", False, ""),
        ("cp38-cp38-linux_x86_64", "", True, ""),
        ("py3-none-musllinux_1_2_x86_64", "", False, ""),
        ("py3-none-manylinux_2_28_aarch64", "", False, ""),
        ("renamed", "", False, ""),
    ],
)
def test_a_wheels_tags(tags, abi, fits, glibc):
    fit = wheel_fit(f"dist/ops-1.0-{tags}.whl", "x86_64", abi)
    assert (not fit.foreign and not fit.for_other_python, fit.least_glibc) == (fits, glibc)


def test_each_wheel_in_a_folder_is_judged():
    Path("dist/old").mkdir(parents=True)
    wheel("dist/ops-1.0-py3-none-any.whl", {"ops.py": ""})
    assert inspect("dist").code == 0
    wheel(f"dist/old/ops-1.0-py3-none-manylinux_2_99_{CPU}.whl", {})
    assert inspect("dist").problems == ["glibc-too-old"]
    wheel("dist/ops-1.0-py30-none-any.whl", {"ops/libcut.so": b""})
    Path("dist/cut.whl").write_bytes(b"PK\3\4")
    run = inspect("dist", "--assume=glibc=2.99")
    assert [each["id"] for each in run.json["findings"] if each["severity"] == "error"] == ["binary-damaged"] * 2


def test_a_place_with_nothing_to_read_fails_even_beside_a_sound_one():
    venv = Environment()
    Path("build").mkdir()
    Path("build/libk.a").write_text("!<arch>\n")
    run = inspect(cc("libsound.so", ""), "build", "venv")
    assert (run.code, run.json["empty"]) == (1, ["build", "venv"])
    venv.register("pure", "1")
    run = inspect("venv")
    assert (run.code, run.json["examined"]) == (0, ["venv (1 package, 0 binaries)"])


def test_an_arm_binary_is_judged_against_the_assumed_glibc():
    whole = cc("p", calling(), shared=False).read_bytes()
    Path("arm").write_bytes(whole[:18] + struct.pack("<H", 183) + whole[20:])
    assert "glibc-too-old" in inspect("arm", "--assume=gpu=8.7", "--assume=glibc=2.1").problems


@pytest.mark.parametrize(
    ("record", "source"),
    [
        ({"url": "file:///my%20ops", "dir_info": {}}, "'/my ops'"),
        ({"url": "file:///src", "subdirectory": "ops", "dir_info": {"editable": True}}, "-e /src/ops"),
        ({"url": "ssh://a.test/r", "vcs_info": {"vcs": "git", "commit_id": "c0"}}, "git+ssh://a.test/r@c0"),
        ({"url": "https://a.test/r.zip", "subdirectory": "ops"}, "'https://a.test/r.zip#subdirectory=ops'"),
        (["damaged"], ""),
    ],
)
def test_where_a_package_came_from(record, source):
    for name in ("My_Ops-1.dist-info", "six-1.dist-info", "numpy-1.dist-info", "old-1-py3.9.egg-info"):
        Path(name).mkdir()
    for name in ("My_Ops", "numpy"):
        Path(f"{name}-1.dist-info/direct_url.json").write_text(json.dumps(record))
    Path("numpy-1.dist-info/INSTALLER").write_text("conda\n")
    Path("dev-ops.egg-link").write_text("/dev-ops/src\n../")
    assert read_sources(["."]) == {"my-ops": source, "old": "", "dev-ops": "-e /dev-ops"}


def test_only_a_package_from_an_index_is_installed_by_name():
    venv, project = Environment(), Path("project").absolute()
    _, c10 = venv.with_torch("2.9.1", "12.8", NEW_STRING)
    for name in ("published", "torchvision", "private", "bare"):
        cc(venv.site / name / "_C.so", calling(SET_DEVICE), c10)
    cc(project / "src/kernels/_C.so", calling(SET_DEVICE), c10)
    (project / "src/kernels/__init__.py").touch()
    (venv.site / "mine.pth").write_text(f"{project}/src")
    venv.register("published", "1")
    venv.register("private", "1+cu128")
    venv.register("torchvision", "0.19.1", direct_url={"url": "file:///vision", "dir_info": {}})
    venv.register("mine", "1", direct_url={"url": project.as_uri(), "dir_info": {"editable": True}})
    findings = [each for each in inspect("--python", venv.python).json["findings"] if each["severity"] == "error"]
    installed = {
        each["title"].split()[0]: re.findall(r"pip .*?install .*?(\S+)`", each["remedies"][0]["text"])
        for each in findings
    }
    expected = {"published": ["published"], "torchvision": ["/vision"], "mine": [str(project)]}
    assert installed == expected | {"private": [], "bare": []}


@pytest.mark.parametrize(
    ("command", "is_kept"),
    [
        ("uv pip install --reinstall --torch-backend=cu128 'torch==2.9.*'", False),
        ("pip uninstall a && pip install --upgrade 'My_Ops[cuda]'", False),
        ("pip uninstall torch && pip install torchvision", True),
        ("pip install --no-deps torch/dist", True),
        ("pip install --no-deps -e /src/torch", True),
    ],
)
def test_no_remedy_replaces_a_package_that_has_a_source_of_its_own(command, is_kept):
    given = Remedy.running("do", *map(shlex.split, command.split(" && ")))
    remedy = builds.keeping_sources(given, {"package_sources": ("torch -e /src/torch", "my-ops /ops")}).text
    assert (command in remedy, "from where it came from" in remedy) == (is_kept, not is_kept)


def test_explain_here_keeps_to_a_packages_source():
    venv = Environment()
    venv.register("numpy", "2.1", direct_url={"url": "file:///my-numpy", "dir_info": {}})
    Path("log").write_text("A module that was compiled using NumPy 1.x cannot be run in\nNumPy 2.1.0 as it may crash.")
    assert "pip install 'numpy" in gpudoctor("explain", "log", "--format=json").out
    here = gpudoctor("explain", "log", "--here", "--python", venv.python, "--format=json").out
    assert "/my-numpy" in here and "pip install 'numpy" not in here


def test_a_library_is_found_where_the_loader_finds_it():
    blas = cc("lib/libcublas.so.12", "void cublasCreate_v2(void) {}")
    plain = cc("plain", calling("cublasCreate_v2"), blas, shared=False)
    with_path = cc("with-path", calling("cublasCreate_v2"), blas, "-Wl,-rpath,$ORIGIN/lib", shared=False)
    for program, path in [(plain, None), (plain, blas.parent), (with_path, None)]:
        run = inspect(program, env={"LD_LIBRARY_PATH": path})
        assert (run.code == 0) == starts(program, LD_LIBRARY_PATH=path), run
    assert "nvidia-cublas-cu12" in remedies(inspect(plain, env={"LD_LIBRARY_PATH": None}), "cuda-library-missing")


@pytest.mark.parametrize(("tags", "is_inherited"), [("--disable-new-dtags", True), ("--enable-new-dtags", False)])
def test_rpath_reaches_a_librarys_own_needs_and_runpath_does_not(tags, is_inherited):
    middle = cc("lib/libmiddle.so", "", cc("lib/libinner.so", ""))
    program = cc("p", calling(), middle, f"-Wl,{tags},-rpath,$ORIGIN/lib,-rpath-link,lib", shared=False)
    assert starts(program) == is_inherited
    assert inspect(program).problems == ([] if is_inherited else ["dependency-missing"])


def test_an_older_copy_that_shadows_the_right_one_is_named_with_it():
    old, new = cc("old/libnccl.so.2", ""), cc("new/libnccl.so.2", "void ncclCommSplit(void) {}")
    program = cc("p", calling("ncclCommSplit"), new, "-Wl,--enable-new-dtags,-rpath,$ORIGIN/new", shared=False)
    assert starts(program) and not starts(program, LD_LIBRARY_PATH=old.parent)
    evidence = inspect(program, env={"LD_LIBRARY_PATH": old.parent}).finding("cuda-library-version-mismatch")[
        "evidence"
    ]
    assert str(old) in evidence[0] and str(new) in evidence[1]


@pytest.mark.parametrize(
    ("requires", "problems"), [("cuda-pathfinder", []), ("nvidia-nccl-cu13", ["cuda-library-version-mismatch"])]
)
def test_a_package_that_uses_nvidias_finder_gets_the_wheels_copy_first(requires, problems):
    venv = Environment()
    cc("old/libnccl.so.2", "")
    new = cc(venv.site / "nvidia/nccl/lib/libnccl.so.2", "void ncclCommSplit(void) {}")
    venv.register("nvidia-nccl-cu13", "2.28.9", new)
    venv.register("reducer", "1", cc(venv.site / "reducer/_C.so", calling("ncclCommSplit"), new), requires=[requires])
    assert inspect("--python", venv.python, env={"LD_LIBRARY_PATH": os.path.abspath("old")}).problems == problems


def test_two_major_releases_in_one_process():
    runtimes = [cc(f"libcudart.so.{cuda}", "") for cuda in (12, 13)]
    run = inspect(cc("p", calling(), *runtimes, "-Wl,-rpath,$ORIGIN", shared=False))
    assert "CUDA 12 and 13" in run.finding("cuda-library-version-mismatch")["title"]


def test_symbol_versions_that_a_machine_lacks():
    for folder, version in (("new", "3.4.32"), ("old", "3.4.21")):
        Path("map").write_text(f"GLIBCXX_{version} {{ global: *; }};")
        cc(f"{folder}/libstdc++.so.6", "void f(void) {}", "-Wl,--version-script=map")
    program = cc("p", calling("f"), "new/libstdc++.so.6", shared=False)
    assert not starts(program, LD_LIBRARY_PATH="old")
    assert inspect(program, env={"LD_LIBRARY_PATH": os.path.abspath("old")}).problems == ["libstdcxx-too-old"]
    elsewhere = inspect(
        program, "--assume=glibc=2.17", "--assume=gcc=11", env={"LD_LIBRARY_PATH": os.path.abspath("new")}
    )
    assert sorted(elsewhere.problems) == ["glibc-too-old", "libstdcxx-too-old"]


@pytest.mark.parametrize(
    ("symbol", "problems"),
    [(NEW_STRING, []), (SET_DEVICE, ["extension-torch-mismatch"]), (OLD_STRING, ["cxx11-abi-mismatch"])],
)
def test_an_extension_against_the_installed_torch(symbol, problems):
    venv = Environment()
    module, c10 = venv.with_torch("2.9.1", "12.8", NEW_STRING)
    extension = cc(venv.site / "torchvision/_C.so", calling(symbol), c10)
    venv.register("torchvision", "0.19.1", extension)
    run = inspect("--python", venv.python)
    assert (run.problems, venv.loads(module, extension)) == (problems, not problems)
    for rule in problems:
        assert "--torch-backend=cu128 torch==2.9.1 torchvision==0.24.1" in remedies(run, rule)


def test_one_of_torchs_own_libraries_is_judged_when_it_is_named():
    venv = Environment()
    _, c10 = venv.with_torch("2.9.1", "12.8")
    assert inspect(c10, "--python", venv.python).problems == []
    cudnn = cc(Path("gone/libcudnn.so.9"), "void cudnnCreate(void) {}")
    cc(c10, calling("cudnnCreate"), cudnn)
    assert not venv.loads(c10) and inspect(c10, "--python", venv.python).problems == ["cuda-library-missing"]


def test_files_for_other_releases_of_torch_and_optional_plug_ins_are_no_faults():
    venv = Environment()
    _, c10 = venv.with_torch("2.9.1", "12.8", NEW_STRING)
    twins = [cc(venv.site / f"addon/libaddon_torch{v}.so", calling(SET_DEVICE), c10) for v in (24, 25)]
    venv.register("addon", "1", *twins)
    plug_in = cc(venv.site / "runner/libprovider.so", "", cc("gone/libnvinfer.so.10", ""))
    venv.register("runner", "1", plug_in, cc(venv.site / "runner/_core.so", ""))
    assert inspect("--python", venv.python).problems == []


def test_in_a_plain_folder_a_sound_library_does_not_excuse_one_of_a_like_name():
    cc("build/libconv2d.so", "")
    cc("build/libconv3d.so", calling("cublasCreate_v2"), cc("gone/libcublas.so.12", "void cublasCreate_v2(void) {}"))
    assert inspect("build", env={"LD_LIBRARY_PATH": None}).problems == ["cuda-library-missing"]
    Path("site-packages").mkdir()
    assert inspect(Path("build").rename("site-packages/addon"), env={"LD_LIBRARY_PATH": None}).problems == []


def test_a_torch_for_the_cpu_matters_only_beside_a_gpu_and_keeps_its_version():
    venv = Environment()
    venv.with_torch("2.13.0+cpu", None)
    run = inspect("--python", venv.python, "--assume", "gpu=8.6", "--assume", "driver=570")
    assert (run.code, run.ids("warning")) == (0, ["cpu-only-package"])
    assert "--torch-backend=cu126 torch==2.13.0" in remedies(run, "cpu-only-package")


def test_nothing_that_is_read_is_run():
    venv = Environment()
    trap = f'#include <stdio.h>\n__attribute__((constructor)) void f(void) {{ fopen("{Path.cwd()}/ran", "w"); }}'
    library = cc(venv.site / "ops/_ops.so", trap)
    (venv.site / "ops/__init__.py").write_text(f"open('{Path.cwd()}/ran', 'w')")
    assert inspect("--python", venv.python).json["examined"][0].endswith("(1 binary)")
    assert inspect(library).code == 0 and not Path("ran").exists()
    assert venv.loads(library) and Path("ran").exists()


@needs("nvcc")
def test_a_wheel_is_judged_under_its_own_name(kernels):
    library = kernel_object("w.o", "-Xcompiler", "-fPIC", *gencode("sm_75"))
    subprocess.run(["g++", "-shared", library, "-o", "_ops.so"], check=True)
    name = wheel("ops-1.0-py3-none-any.whl", {"ops/_ops.so": Path("_ops.so").read_bytes()})
    run = inspect(name, *ON_A_GPU)
    assert run.json["artifacts"][0]["path"] == f"{name}/ops/_ops.so"
    assert "no-kernel-image" in run.problems
    for tags in ("cp311-cp311-win_amd64", "py3-none-musllinux_1_2_x86_64"):
        assert inspect(wheel(f"ops-1.0-{tags}.whl", {})).problems == ["no-wheel-for-platform"]


def test_a_wheel_past_the_limits_is_refused_before_it_is_unpacked(monkeypatch):
    name, folder = wheel("ops-1.0-py3-none-any.whl", {"ops/a.so": b"\x7fELF" + bytes(4000)}), Path("out")
    for limit, value, words in (("MOST_BYTES", 1000, "unpacks to"), ("MOST_MEMBERS", 1, "2 members")):
        with monkeypatch.context() as patch, pytest.raises(UsageError, match=words):
            patch.setattr(wheels, limit, value)
            wheels.unpack(name, folder)
    with pytest.raises(UsageError, match="outside its own folder"):
        wheels.unpack(wheel("evil.whl", {"../a.so": b"\x7fELF"}), Path("deep/out"))
    assert not folder.exists() and not Path("deep/a.so").exists()


def test_a_truncated_or_foreign_file_is_named():
    whole = cc("libwhole.so", "").read_bytes()
    files = {
        "cut.so": whole[:3000],
        "ops.dll": b"MZ\x90\0",
        "notes.md": b"text",
        "cut.whl": b"PK\3\4",
        "empty.so": b"",
    }
    for (name, data), words in zip(
        files.items(), ["truncated", "Windows", "not an ELF", "truncated", "empty"], strict=True
    ):
        Path(name).write_bytes(data)
        run = gpudoctor("inspect", name)
        assert run.code == 2 and name in run.err and words in run.err, run
    other_cpu = 62 if os.uname().machine == "aarch64" else 183
    Path("libother.so").write_bytes(whole[:18] + struct.pack("<H", other_cpu) + whole[20:])
    assert inspect("libother.so").problems == ["no-wheel-for-platform"]
    assert "cut.so" in " ".join(inspect(".").finding("binary-damaged")["evidence"])


@needs_gpu
def test_the_gpu_machines_own_packages_raise_no_alarm():
    run = inspect("--python", sys.executable)
    alarms = [each["title"] for each in run.json["findings"] if each["severity"] != "info"]
    assert run.json["artifacts"] and run.code == 0, run
    assert [title for title in alarms if title.startswith(("torch", "jax", "cupy"))] == []
