"""`inspect` against the real loader and cuobjdump."""

import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from binaries import Environment, as_cuobjdump_counts, calling, cc, gencode, kernel_object, wheel

import toolchains
from gpudoctor.binaries import wheels
from gpudoctor.binaries.elf import read_binary, read_symbols
from gpudoctor.model.errors import UsageError
from support import as_json, environment, gpudoctor, needs, needs_gpu

OLD_STRING = "_ZN3c105ErrorC1ENS_14SourceLocationESs"
NEW_STRING = "_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
SET_DEVICE = "_ZN3c104cuda9SetDeviceEi"
ON_A_GPU = ("--assume", "gpu=8.6", "--assume", "driver=580")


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
def test_symbols_agree_with_nm(style, defined):
    source = "void g(void); void h(void) __attribute__((weak)); __attribute__((used)) static void s(void) { g(); h(); }"
    source += "".join(f"void {name}(void) {{}}" for name in defined)
    symbols = read_symbols(read_binary(str(cc("libs.so", source, f"-Wl,--hash-style={style}"))))
    listed = subprocess.check_output(["nm", "-D", "libs.so"], text=True).splitlines()
    kinds = {line.split()[-1].partition("@")[0].encode(): line.split()[-2] for line in listed}
    assert {name for name in kinds if symbols.defines(name)} == {name for name in kinds if kinds[name] not in "Uw"}
    assert set(symbols.undefined) == {name for name in kinds if kinds[name] == "U"} == {b"g"}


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
        "notes.txt": b"text",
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
