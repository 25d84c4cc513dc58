"""Remedies are data, and follow from what is known."""

import re
import shlex

import pytest

from gpudoctor.checks import builds, dependencies, packages, tables, wheels
from gpudoctor.checks.faults.names import fault_of_name
from gpudoctor.checks.values import fact_values
from gpudoctor.model.options import Options, SourcedValue
from gpudoctor.model.report import Remedy
from gpudoctor.model.rule import RemedyTemplate
from gpudoctor.rules.advice import remedies_from
from gpudoctor.rules.book import bundled
from gpudoctor.rules.conditions import fill
from gpudoctor.rules.evaluate import by_rule
from gpudoctor.rules.findings import make_findings
from gpudoctor.rules.output import faults_in
from support.machines import HEALTHY, machine, machine_of, severities, verdict

SYSTEMS = {
    "debian": {"ids": ("debian",), "release": "12"},
    "rocky": {"ids": ("rocky", "rhel"), "release": "9.4"},
    "arch": {"ids": ("arch",)},
    "conda": {"ids": ("debian",), "conda": True},
}
CHANGES_SOMETHING = r"\b(?:(?:pip|conda|apt|dnf) (?:un)?install|pacman -S|git submodule|systemctl|nvidia-smi -q) "


def remedies(facts, rule, **options):
    return next(finding for finding in verdict(facts, **options).findings if finding.id == rule).remedies


def lines(advised):
    return [" && ".join(map(shlex.join, remedy.commands)) for remedy in advised if remedy.commands]


def said(advised):
    return " ".join(remedy.text for remedy in advised)


def advice_of(rule):
    """On each system and on none, and for each example."""
    templates = [*rule.remedy, *(each for message in rule.messages for each in message.remedies)]
    for values in (fact_values(None), *(fact_values(machine(system=system)) for system in SYSTEMS.values())):
        yield from remedies_from(templates, values)
    for example in rule.fires_on:
        if example.log is None:
            findings = verdict(machine_of(example)).findings
        else:
            faults = faults_in(example.log, HEALTHY, bundled())
            findings = make_findings(faults, fact_values(HEALTHY), Options(), bundled()).findings
        yield from (remedy for finding in findings for remedy in finding.remedies)


@pytest.mark.parametrize("rule", bundled().rules.values(), ids=lambda rule: rule.id)
def test_a_command_that_is_shown_is_data_and_the_other_way_round(rule):
    for remedy in advice_of(rule):
        shown = [line for line in re.findall(r"`([^`]*)`", remedy.text) if re.search(CHANGES_SOMETHING, line)]
        through_a_shell = [command[2] for command in remedy.commands if command[:2] == ("sh", "-c")]
        assert shown == (through_a_shell or lines([remedy])), remedy


@pytest.mark.parametrize(
    ("line", "commands"),
    [
        ("apt install a 'b>=1' && apt clean", (("apt", "install", "a", "b>=1"), ("apt", "clean"))),
        *((line, (("sh", "-c", line),)) for line in ("make $X", 'a "$X"', "a | b", "X=1 a", "a 'b", "rm *.o", "a&&b")),
    ],
)
def test_any_line_of_a_configs_is_shown_and_can_be_run(line, commands):
    (remedy,) = remedies_from([RemedyTemplate("do", apt=line)], {"os": ("debian",)})
    assert (remedy.text, remedy.commands) == (f"do: `{line}`", commands)


def test_pip_is_that_of_the_python_in_question():
    given = (["pip", "install", "a"], ["env", "A=1", "pip", "install", "b"], ["uv", "pip", "install", "c"])
    assert lines(remedies_from([Remedy.running("do", *given)], {"python": ("/my env/python",)})) == [
        "'/my env/python' -m pip install a && env A=1 '/my env/python' -m pip install b && "
        "uv pip install '--python=/my env/python' c"
    ]


@pytest.mark.parametrize(
    ("assumed", "system", "commands", "words"),
    [
        ("nvcc=12.6 driver=470 gpu=6.1", "arch", [], "nvidia-580xx-dkms"),
        ("nvcc=12.6 driver=470 gpu=8.6", "arch", ["pacman -S nvidia-open"], "CUDA 11.4"),
        ("nvcc=11.4 driver=440 gpu=3.7", "rocky", [], "not past 470"),
        (
            "nvcc=13.0 driver=540 gpu=8.7",
            "debian",
            ["conda install -c conda-forge cuda-nvcc cuda-version=12.2"],
            "JetPack",
        ),
        ("nvcc=13.0 driver=550 gpu=10.0", "debian", ["apt install nvidia-open"], "580"),
        (
            "nvcc=13.0 driver=550 gpu=8.0",
            "debian",
            ["apt install nvidia-open", "apt install cuda-compat-13-0", "apt install cuda-toolkit-12-4"],
            "CUDA 12.4",
        ),
    ],
)
def test_an_old_driver_gets_only_what_has_the_gpu(assumed, system, commands, words):
    advised = remedies(machine(assumed, system=SYSTEMS[system]), "driver-too-old")
    assert lines(advised) == commands and words in said(advised)


def test_a_driver_is_not_installed_from_a_guess_at_the_gpu_or_into_a_container():
    assert not lines(remedies(machine(gpus=(), driver={"state": "absent"}), "driver-missing"))
    contained = machine("nvcc=13.0 driver=550 gpu=8.0", system={"container": True})
    assert "nvidia-open" not in said(remedies(contained, "driver-too-old"))


@pytest.mark.parametrize("driver", ["470", "535.104", "550.54.14", "580", "620.1"])
@pytest.mark.parametrize("nvcc", ["11.8", "12.1", "12.8", "13.0"])
def test_an_upgrade_is_newer_and_an_older_toolkit_is_older(nvcc, driver):
    values = fact_values(machine(f"nvcc={nvcc} driver={driver} gpu=8.0"))
    for name in ("least_driver", "paired_driver"):
        assert all(int(each.split(".")[0]) > int(driver.split(".")[0]) for each in values.get(name, ()))
    assert all(float(each) < float(nvcc) for each in values.get("older_cuda", ()))


@pytest.mark.parametrize(
    ("file", "cuda", "gpu", "wheel"),
    [
        ("libcudnn.so.9", 13, 86, "nvidia-cudnn-cu13==9.*"),
        ("libcudnn.so.9", 13, 61, "nvidia-cudnn-cu12==9.10.*"),
        ("libcudnn.so.8", 13, 61, "nvidia-cudnn-cu12==8.*"),
        ("libcudnn.so.7", 12, 86, None),
        ("libcudnn.so.9", 0, 86, None),
        ("libcublas.so.11", 0, 86, "nvidia-cublas-cu11"),
        ("libcublas.so.10", 12, 86, None),
        ("libcusolver.so.11", 13, 86, "nvidia-cusolver-cu12"),
        ("libcusparseLt.so.0", 11, 86, None),
    ],
)
def test_the_wheel_for_a_file_exists(file, cuda, gpu, wheel):
    assert wheels.with_file(file, cuda, [gpu]) == wheel


@pytest.mark.parametrize(
    ("library", "cuda", "requirement"),
    [("cublas", "11.7", "cuda-toolkit[cublas]==11.8.*"), ("cudart", "11.7", None), ("cufile", "12.4", None)],
)
def test_the_wheel_to_build_with_exists(library, cuda, requirement):
    commands = [c for remedy in packages.library_remedies([library], {"cuda": (cuda,)}) for c in remedy.commands]
    assert next((command[2] for command in commands if command[0] == "pip"), None) == requirement


@pytest.mark.parametrize("system", ["debian", "rocky", "conda"])
def test_every_cudnn_for_a_pascal_is_one_that_has_it(system):
    facts = machine("gpu=6.1", system=SYSTEMS[system], toolkit={"version": "12.6.85"}, libraries={})
    commands = lines(remedies(facts, "cuda-library-missing", requires=SourcedValue("cudnn", "--requires")))
    assert len(commands) > 1 and all("9.10" in line for line in commands)


@pytest.mark.parametrize(
    ("torch", "vision", "audio"),
    [
        ("2.0.0", "==0.15.1", "==2.0.1"),
        ("2.9.1", "==0.24.1", "==2.9.1"),
        ("2.14.0", "==0.29.0", ">=2.11"),
        ("2.16.0", ">=0.29.1", ">=2.11"),
    ],
)
def test_torchs_companions_exist(torch, vision, audio):
    assert [builds.companion(name, torch) for name in ("torchvision", "torchaudio")] == [
        f"torchvision{vision}",
        f"torchaudio{audio}",
    ]


@pytest.mark.parametrize(
    ("driver_cuda", "gpu", "installed", "build"),
    [
        ("13.0", 90, "2.15.0", ("cu130", "2.15")),
        ("13.0", 90, "2.30.0", ("auto", "2.30")),
        ("13.0", 61, "2.16.0", ("cu126", "2.14")),
        ("12.6", 87, "2.9.0", None),
        ("13.0", 87, "2.12.0", None),
        ("13.2", 87, "2.12.0", ("cu132", "2.12")),
    ],
)
def test_torchs_index(driver_cuda, gpu, installed, build):
    assert tables.torch_build_for(None, driver_cuda, [gpu], installed) == build


def test_what_is_newer_than_the_tables_is_not_downgraded():
    assert (
        severities(machine("nvcc=15.0 gcc=18 driver=800 gpu=15.0 torch=2.30.0+cu150", request={"archs": ("150",)}))
        == {}
    )
    remedy = builds.torch_for(fact_values(HEALTHY), "2.30.0+cpu")
    assert "newer than gpudoctor knows" in remedy.text and "torch==2.30.0" in remedy.commands[0]


def test_a_compiler_that_is_there_is_not_installed_and_gcc_gets_no_option_of_clangs():
    def advised(rule, facts):
        return said(remedies_from(bundled().rules[rule].remedy, fact_values(facts)))

    assert "install" not in advised("host-compiler-missing", HEALTHY)
    assert "clang" not in advised("libstdcxx-header-clash", HEALTHY)
    two_standards = machine(request={"flags": ("-std=c++11", "-Xcompiler", "-std=c++17")})
    assert advised("libstdcxx-header-clash", two_standards).startswith("give nvcc and the host compiler the same -std")


@pytest.mark.parametrize(
    ("system", "command"),
    [
        ("debian", "apt install libboost-program-options-dev zlib1g-dev libopenmpi-dev libfftw3-dev nasm"),
        ("rocky", "dnf install boost-devel zlib-devel openmpi-devel fftw-devel nasm"),
        ("arch", "pacman -S boost zlib openmpi fftw nasm"),
        ("conda", "conda install -c conda-forge libboost-devel zlib openmpi fftw nasm"),
    ],
)
def test_all_missing_dependencies_are_one_command(system, command):
    facts = machine(system=SYSTEMS[system])
    names = (
        ("library", "libboost_program_options.a"),
        ("header", "zlib.h"),
        ("package", "MPI_CXX"),
        ("package", "fftw3f"),
        ("program", "/usr/bin/nasm"),
    )
    faults = by_rule((fault_of_name(kind, name, name, facts) for kind, name in names), Options(), bundled())
    (finding,) = make_findings(faults.items(), fact_values(facts), Options(), bundled()).findings
    assert lines(finding.remedies)[0] == command


@pytest.mark.parametrize("name", ["CUDNN", "NCCL", "cuDNN", "TensorRT", "cublas", "cublas-12.4"])
def test_a_package_of_cudas_is_no_dependency(name):
    assert fault_of_name("package", name, "x", machine(libraries={}))[0] == "cuda-library-missing"


def test_an_unknown_dependency_gets_no_command_and_no_word_of_submodules():
    assert dependencies.with_name("package", "Absentia") is None
    (template,) = bundled().rules["dependency-missing"].remedy
    assert "submodule" not in fill(template.text, {})
