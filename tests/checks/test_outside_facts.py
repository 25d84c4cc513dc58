"""Facts of NVIDIA's, torch's and the distributions', and the remedies that rest on them."""

from pathlib import Path

import pytest

from gpudoctor.checks import tables
from gpudoctor.commands.explain.flow import explain_log
from gpudoctor.model.options import SourcedValue
from gpudoctor.rules.book import bundled
from gpudoctor.toolchain.archs import covers, parse_arch
from support import as_json, first_on_path, script
from support.machines import machine, severities, verdict

DEBIAN_12 = {"ids": ("debian",), "release": "12"}
UBUNTU_22 = {"ids": ("ubuntu", "debian"), "release": "22.04"}


def remedies(facts, rule, **options):
    (finding,) = (finding for finding in verdict(facts, **options).findings if finding.id == rule)
    return " ".join(remedy.text for remedy in finding.remedies)


def remedies_for_log(text):
    Path("log").write_text(text)
    return " ".join(remedy.text for remedy in explain_log("log", bundled()).findings[0].remedies)


@pytest.mark.parametrize(
    ("arch", "gpu", "cuda", "runs"),
    [
        ("86-real", 87, "13.0", False),
        ("86-real", 87, "13.2", True),
        ("86", 87, "13.0", True),
        ("87-real", 89, "13.2", False),
        ("60-real", 62, "12.9", False),
        ("101-real", 110, "12.9", True),
    ],
)
def test_a_tegra_runs_only_its_own_machine_code(arch, gpu, cuda, runs):
    assert covers([parse_arch(arch)], gpu, cuda) == runs


@pytest.mark.parametrize(("driver", "gpu", "fits"), [(580, 6.1, True), (590, 6.1, False), (550, 12.0, False)])
def test_a_driver_has_an_oldest_and_a_newest_gpu(driver, gpu, fits):
    assert ("driver-gpu-unsupported" not in severities(machine(f"nvcc=12.9 driver={driver} gpu={gpu}"))) == fits


def test_an_old_driver_is_offered_cuda_compat_and_no_update_that_drops_the_card():
    assert "cuda-compat-13-0" in remedies(machine("nvcc=13.0 driver=535 gpu=8.0"), "driver-too-old")
    assert "upgrade the driver" in remedies(machine("nvcc=12.4 gcc=11.4 driver=470 gpu=8.0"), "driver-too-old")
    assert "upgrade the driver" not in remedies(machine("nvcc=12.4 gcc=11.4 driver=470 gpu=3.7"), "driver-too-old")


def test_the_driver_tables():
    assert tables.least_driver("11.8") == "450.80.02"
    assert tables.cuda_of_driver("620.1") == "13.5"


def test_this_machines_cupy_says_nothing_of_an_assumed_one():
    assert "cupy-mismatch" not in severities(machine("driver=470 nvcc=11.4 gcc=9.4 gpu=8.0"))


def test_a_wheel_that_lacks_the_gpu_is_told_its_index_and_version():
    text = remedies(machine("gpu=12.0 driver=570 nvcc=12.8 torch=2.6.0+cu124"), "torch-gpu-unsupported")
    assert "--torch-backend=cu128 'torch==2.11.*'" in text


@pytest.mark.parametrize(
    ("system", "packages", "command"),
    [
        (UBUNTU_22, {}, "`apt install g++-12`"),
        ({"ids": ("debian",), "release": "11"}, {}, "`apt install g++-10`"),
        (DEBIAN_12, {"g++-12": "", "g++-11": "11.3"}, "`apt install g++-11`"),
        ({"ids": ("rocky", "rhel"), "release": "9.4"}, {}, "`dnf install gcc-toolset-12-gcc-c++`"),
        ({"ids": ("fedora",), "release": "42"}, {"gcc12-c++": "12.4"}, "`dnf install gcc12-c++`"),
        ({"ids": ("arch",)}, {"gcc12": "12.4"}, "`pacman -S gcc12`"),
        ({"ids": ("arch",)}, {"gcc12": ""}, "`conda install -c conda-forge gxx=12`"),
        ({**DEBIAN_12, "conda": True}, {}, "`conda install -c conda-forge gxx=12`"),
    ],
)
def test_the_compiler_that_is_offered_is_one_that_the_distribution_has(system, packages, command):
    assert command in remedies(machine("nvcc=12.1", system=system, packages=packages), "host-compiler-unsupported")


def test_the_package_index_is_asked(tmp_path):
    """The fake stands for a Debian that has g++-9 alone."""
    answer = "".join(f"{name}:\\n  Installed: (none)\\n  Candidate: 1.0\\n" for name in ("hello", "g++-9"))
    script(tmp_path / "apt-cache", f"printf '{answer}'")
    run = as_json("check", "--assume", "nvcc=12.1", "--assume", "gcc=14.2", env={"PATH": first_on_path(tmp_path)})
    if "debian" not in run.json["facts"]["system"]["ids"]:
        pytest.skip("is about apt")
    assert "`apt install g++-9`" in run.finding("host-compiler-unsupported")["remedies"][0]["text"]


def test_a_toolkit_is_offered_with_its_repository_and_not_from_a_wheel_that_lacks_nvcc():
    text = remedies(machine("driver=550", system=UBUNTU_22, toolkit={"state": "absent", "version": ""}), "nvcc-missing")
    assert "`apt install cuda-toolkit-12-4` (from NVIDIA's CUDA repository" in text
    assert "nvidia-cuda-toolkit" not in text and "pip install" not in text


@pytest.mark.parametrize(
    ("installer", "command"),
    [
        ("nvidia", "`apt install libcublas-dev-13-5 cuda-driver-dev-13-5` (from NVIDIA's CUDA repository"),
        ("distribution", "`apt install nvidia-cuda-dev` (from Debian's contrib and non-free"),
        ("conda", "`conda install -c conda-forge -p /cuda libcublas-dev cuda-driver-dev cuda-version=13.5`"),
        ("pip", "`/bin/python3 -m pip install 'cuda-toolkit[cublas]==13.5.*'`"),
    ],
)
def test_a_library_is_offered_by_what_installed_the_toolkit(installer, command):
    facts = machine(system=DEBIAN_12, toolkit={"installer": installer, "root": "/cuda"}, libraries={})
    assert command in remedies(facts, "cuda-library-missing", requires=SourcedValue("cublas cuda", "--requires"))


@pytest.mark.parametrize(
    ("log", "command"),
    [
        ("libnvrtc.so.12: cannot open shared object file", "'cuda-toolkit[nvrtc]==12.*'"),
        ("libcusparse.so.12: undefined symbol: __nvJitLinkAddData_13_1", "'nvidia-nvjitlink>=13.1,<14'"),
        ("libcusparse.so.12: undefined symbol: __nvJitLinkAddData_12_4", "'nvidia-nvjitlink-cu12>=12.4,<13'"),
        ("/usr/bin/ld: cannot find -lcuda: No such file or directory", "link stub"),
    ],
)
def test_the_package_is_the_one_that_the_log_lacks(log, command):
    assert command in remedies_for_log(log)
