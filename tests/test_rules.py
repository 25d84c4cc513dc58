"""Every rule has a machine or a log on which it fires, and a near miss on which it stays silent."""

import pytest

from gpudoctor.model.facts import Attempt, Gpu, Outcome, Selector
from gpudoctor.rules.book import bundled
from gpudoctor.rules.conditions import fill
from gpudoctor.workflows.explain import explain_log
from machines import HEALTHY, failing, machine, severities, verdict
from support import REPOSITORY, gpudoctor


def no_gpu(init_error=100, **changes):
    return machine(gpus=(), driver={"init_error": init_error, **changes.pop("driver", {})}, **changes)


def selecting(name, version):
    return {"selectors": (Selector(name, "/elsewhere", version),)}


def asking(*archs, **changes):
    return machine(request={"archs": archs, "archs_from": "--arch"}, **changes)


WRONG = failing("store-merging", "read back 0", "run-failed", Outcome("store-merging", "Debug", "passed"))
ON_MACHINES = {
    "trial-failed": (machine(trials=failing("stdlib", "error: odd")), machine(trials=failing("stdlib", "", "built"))),
    "tool-timeout": (machine(host={"state": "timeout"}, trials=()), machine(cmake={"state": "absent"})),
    "probe-failed": (machine(cmake={"state": "failed"}), machine(cmake={"state": "absent"})),
    "nvcc-missing": (machine(toolkit={"state": "absent"}), machine(toolkit={"state": "failed"})),
    "nvcc-broken": (machine(toolkit={"state": "failed"}), machine(toolkit={"state": "timeout"})),
    "cuda-home-invalid": (machine(toolkit=selecting("CUDA_HOME", "")), machine(toolkit=selecting("CUDA_HOME", "12.4"))),
    "nvcc-selectors-disagree": (
        machine(toolkit=selecting("CUDA_HOME", "12.4")),
        machine(toolkit=selecting("CUDA_HOME", "")),
    ),
    "toolkit-mixed": (
        machine(toolkit={"parts": {"ptxas": "12.0.76"}}),
        machine(toolkit={"parts": {"ptxas": "13.5.1"}}),
    ),
    "toolkit-lib-unsearched": (
        machine(toolkit={"unsearched_lib": "/w/lib"}),
        machine(toolkit={"unsearched_lib": "/w/lib"}, environment={"LIBRARY_PATH": "/w/lib"}),
    ),
    "cmake-too-old": (asking("native", assumed="cmake=3.23"), asking("all-major", assumed="cmake=3.23")),
    "host-compiler-missing": (machine(host={"state": "absent"}), machine(host={"state": "failed"})),
    "host-compiler-incomplete": (
        machine(host={"state": "failed", "detail": "no cc1plus"}),
        machine(host={"state": "failed"}),
    ),
    "host-compiler-broken": (
        machine(host={"state": "failed"}),
        machine(host={"state": "failed", "detail": "no cc1plus"}),
    ),
    "host-compiler-unsupported": (machine("gcc=13.2 nvcc=12.3"), machine("gcc=13.2 nvcc=12.4")),
    "host-compiler-too-old": (machine("gcc=5.4 nvcc=11.4"), machine("gcc=5.4 nvcc=11.3")),
    "host-selectors-disagree": (
        machine(host=selecting("CXX", "gcc 9.5.0")),
        machine(host=selecting("CXX", "gcc 14.2.0")),
    ),
    "std-unsupported": (machine("cmake=3.25.1", request={"std": 20}), machine("cmake=3.25.2", request={"std": 20})),
    "fast-math": (machine(request={"flags": ("--ftz", "true")}), machine(request={"flags": ("--ftz=false",)})),
    "glibc-header-clash": (
        machine("nvcc=12.8 glibc=2.41"),
        machine(toolkit={"version": "12.8.93"}, host={"glibc": "2.41"}),
    ),
    "intrinsics-header-clash": (machine("nvcc=12.6 gcc=12.4"), machine("nvcc=12.6 gcc=12.2")),
    "gcc11-std-function": (machine("nvcc=11.5 gcc=11.4"), machine("nvcc=11.8 gcc=11.4")),
    "gcc10-chrono-crash": (machine("nvcc=11.3 gcc=10.3"), machine("nvcc=11.3 gcc=10.4")),
    "arch-unsupported": (asking("70"), asking("70", assumed="nvcc=12.9")),
    "arch-undetectable": (asking("native", gpus=()), asking("native")),
    "arch-too-old-for-half": (asking("52", assumed="nvcc=12.9"), asking("53", assumed="nvcc=12.9")),
    "no-kernel-image": (asking("80-real"), asking("80")),
    "driver-missing": (no_gpu(0, driver={"state": "absent"}), machine("gpu=8.6", gpus=(), driver={"state": "absent"})),
    "driver-stub": (no_gpu(34), no_gpu(100)),
    "driver-library-mismatch": (
        no_gpu(803, driver={"kernel_module": "620.2"}),
        machine(driver={"kernel_module": "570.1"}),
    ),
    "driver-compat-conflict": (no_gpu(804), no_gpu(803, driver={"nvml_error": 18})),
    "fabric-manager-down": (no_gpu(802), no_gpu(803)),
    "driver-broken": (no_gpu(999), no_gpu(802)),
    "wsl-linux-driver": (
        no_gpu(system={"wsl": True}),
        no_gpu(system={"wsl": True}, driver={"path": "/usr/lib/wsl/lib/x"}),
    ),
    "gpu-hidden": (
        no_gpu(environment={"CUDA_VISIBLE_DEVICES": ""}),
        machine(environment={"CUDA_VISIBLE_DEVICES": "0"}),
    ),
    "container-no-gpu": (no_gpu(system={"container": True}), machine(system={"container": True})),
    "gpu-missing": (no_gpu(), no_gpu(environment={"CUDA_VISIBLE_DEVICES": "-1"})),
    "gpu-busy": (
        machine(trials=failing("stdlib", "GPU 0: error 2, cudaErrorMemoryAllocation: out of memory", "run-failed")),
        machine(trials=failing("stdlib", "GPU 0: error 700, cudaErrorIllegalAddress", "run-failed")),
    ),
    "driver-too-old": (machine("driver=575 nvcc=13.0"), machine("driver=525 nvcc=12.9")),
    "ptx-newer-than-driver": (machine("driver=535 nvcc=12.4"), machine("driver=550 nvcc=12.4")),
    "nvrtc-missing": (machine(nvrtc={"state": "absent"}), machine(nvrtc={"state": "failed"})),
    "nvrtc-builtins-missing": (
        machine(nvrtc={"state": "failed", "detail": "no libnvrtc-builtins"}),
        machine(nvrtc={"state": "failed"}),
    ),
    "nvrtc-broken": (
        machine(nvrtc={"state": "failed"}),
        machine(nvrtc={"state": "failed", "detail": "no libnvrtc-builtins"}),
    ),
    "nvrtc-arch-unsupported": (
        machine(nvrtc={"version": "11.1", "archs": ()}),
        machine(nvrtc={"version": "11.8", "archs": ()}),
    ),
    "cupy-missing": (machine(python={"cupy": {}}), no_gpu(python={"cupy": {}})),
    "cupy-duplicated": (machine(python={"cupy": {"cupy-cuda12x": "1", "cupy-cuda13x": "1"}}), HEALTHY),
    "cupy-mismatch": (
        machine(python={"cupy": {"cupy-cuda12x": "1"}}),
        machine(python={"cupy": {"cupy-cuda12x": "1"}}, nvrtc={"version": "12.9"}),
    ),
    "torch-cuda-mismatch": (machine(python={"torch_cuda": "12.8"}), machine(python={"torch_cuda": "13.0"})),
    "torch-gpu-unsupported": (
        machine("gpu=12.0", python={"torch_cuda": "12.4"}),
        machine("gpu=12.0", python={"torch_cuda": "12.8"}),
    ),
    "gcc-release-segfault": (machine("gcc=4.9 nvcc=8.0"), machine("gcc=4.8.5 nvcc=8.0")),
    "gcc-store-merging": (machine(trials=WRONG), machine(host={"version": "12.2.0"})),
    "nvcc-nested-divergence": (machine("nvcc=13.2.78"), machine("nvcc=13.2.86")),
    "nvcc-packed-byte-reads": (machine("nvcc=13.2.51 gpu=12.0"), machine("nvcc=13.2.51 gpu=9.0")),
    "nvcc-small-type-matrix": (machine("nvcc=12.9.41"), machine("nvcc=12.9.86")),
    "nvcc-volta-sparse": (machine("nvcc=10.1 gpu=7.0"), machine("nvcc=10.2 gpu=7.0")),
    "nvcc-optimiser-hang": (machine("nvcc=12.6.85"), machine("nvcc=12.8.93")),
    "ptxas-register-pressure": (machine("nvcc=13.0 gpu=12.0"), machine("nvcc=13.1 gpu=12.0")),
    "ptxas-hopper-miscompile": (machine("nvcc=12.6.77"), machine("nvcc=12.6.85")),
    "ptxas-refused-by-xla": (machine("nvcc=12.3.103"), machine("nvcc=12.3.107")),
    "ptxas-complex-half-lost": (machine("nvcc=12.2"), machine("nvcc=12.3")),
    "ptxas-bad-addresses": (machine("nvcc=11.0"), machine("nvcc=11.1")),
    "ptxas-shared-memory-writes": (machine("nvcc=13.0.88"), machine("nvcc=13.0.88 gpu=8.0")),
    "ptxas-minmax-negation": (machine("nvcc=13.1 gpu=10.0"), machine("nvcc=13.1 gpu=9.0")),
    "gcc-fma-operand": (machine("gcc=7.2"), machine("gcc=8.2")),
    "gcc-ivopts": (machine("gcc=4.8.5"), machine("gcc=4.9")),
    "gcc-loop-vectoriser": (machine("gcc=7.5"), machine("gcc=7.2")),
}
IN_LOGS = {
    "cudart-missing": (
        "./app: libcudart.so.12: cannot open shared object file",
        "W Could not load dynamic library 'x'; dlerror: libcudart.so.12: cannot open shared object file",
    ),
    "arch-too-old-for-feature": ("error : Feature 'cp.async' requires .target sm_80 or higher", ".target sm_80"),
    "compiler-out-of-memory": (
        "g++: fatal error: Killed signal terminated program cc1plus",
        "nvcc error : 'cicc' died due to signal 11",
    ),
    "noexec-directory": (
        "OSError: /scratch/k.so: failed to map segment from shared object",
        "mapped 3 segments from shared object",
    ),
    "toolkit-incomplete": (
        "sh: 1: cicc: not found",
        "app.cpp:3:10: fatal error: my_runtime.h: No such file or directory",
    ),
    "libstdcxx-too-old": (
        "./app: libstdc++.so.6: version `GLIBCXX_3.4.30' not found",
        "version `ZLIB_1.2.9' not found",
    ),
    "libstdcxx-header-clash": (
        "/gcc/include/c++/bits/utility.h(540): error: missing initializer for constexpr variable",
        "mine.cu(4): error: missing initializer for constexpr variable",
    ),
    "pybind11-cast-template": (
        "pybind11/cast.h:42:118: error: expected template-name before '<' token",
        "a.h:4:1: error: expected template-name before '<' token",
    ),
    "nvjitlink-too-old": (
        "libcusparse.so.12: undefined symbol: __nvJitLinkAddData_12_1, version x",
        "undefined symbol: my_jit_link",
    ),
    "cxx11-abi-mismatch": (
        "op.so: undefined symbol: _ZN3c105ErrorC2ENS_14SourceLocationESs",
        "op.so: undefined symbol: _Z6launchNSt7__cxx11",
    ),
}
# Raised by a run of the operator tests; see test_suite.py.
IN_SUITE = {"release-test-failed", "no-test-ran"}


def test_every_rule_has_its_two_cases():
    assert {*ON_MACHINES, *IN_LOGS, *IN_SUITE} == set(bundled(check=True).rules)


def test_a_healthy_machine_has_no_finding():
    assert severities(HEALTHY) == {}


@pytest.mark.parametrize("rule", ON_MACHINES)
def test_rule_on_machines(rule):
    assert [rule in severities(facts, runs_operators=True) for facts in ON_MACHINES[rule]] == [True, False]


@pytest.mark.parametrize("rule", IN_LOGS)
def test_rule_in_logs(rule, tmp_path):
    found = []
    for text in IN_LOGS[rule]:
        (tmp_path / "log").write_text(text)
        found.append([finding.id for finding in explain_log("log", bundled()).findings])
    assert found == [[rule], []]


@pytest.mark.parametrize("rule", bundled().rules.values(), ids=lambda rule: rule.id)
def test_rule_has_a_cause_a_source_and_words_that_need_no_facts(rule):
    assert rule.cause and rule.sources
    assert fill(rule.title, {})
    assert any(fill(advice.text, {"extra": ("x",)}) for advice in rule.remedy)


def test_the_rule_reference_is_made_from_the_rule_files():
    assert (REPOSITORY / "docs/rules.md").read_text().endswith(gpudoctor("rules", "-v", "--format", "markdown").out)


@pytest.mark.parametrize(
    ("assumed", "options", "build_type"),
    [
        ("gcc=5.4 nvcc=8.0", {}, "Debug"),
        ("gcc=4.9 nvcc=8.0", {}, "Debug"),
        ("gcc=4.8.5 nvcc=8.0", {}, "Release"),
        ("gcc=5.4 nvcc=9.0", {}, "Release"),
        ("gcc=12.2", {}, "Debug"),
        ("gcc=4.9", {"policy": "conservative"}, "Debug"),
        ("gcc=14", {"policy": "conservative"}, "Debug"),
        ("gcc=4.8.5 nvcc=8.0", {"policy": "conservative"}, "Release"),
        ("clang=18", {"policy": "conservative"}, "Release"),
        ("gcc=5.4 nvcc=8.0", {"waivers": {"gcc-release-segfault": "no Eigen"}}, "Release"),
        ("gcc=14", {"build_type": "debug"}, "Debug"),
        ("gcc=5.4 nvcc=8.0", {"build_type": "release"}, None),
    ],
)
def test_build_type(assumed, options, build_type):
    report = verdict(machine(assumed), **options)
    assert (report.plan and report.plan.build_type, report.ok) == (build_type, build_type is not None)


def test_the_founding_rule_says_why_it_does_not_apply():
    assert "nvcc < 9" in verdict(HEALTHY).notes[0]
    assert verdict(machine("clang=18")).notes == ()


def test_an_enforced_device_exposure_turns_device_optimisation_off():
    facts = machine("nvcc=13.0")
    assert verdict(facts).plan.build_type == "Release"
    plan = verdict(facts, enforce=("nvcc-nested-divergence",)).plan
    assert (plan.build_type, plan.forced_by, "-G" in plan.cuda_flags) == ("Debug", ("nvcc-nested-divergence",), True)


def test_a_trial_that_fails_in_debug_too_does_not_blame_the_optimiser():
    trials = failing("store-merging", "wrong", "run-failed", Outcome("store-merging", "Debug", "run-failed", "wrong"))
    assert severities(machine(trials=trials)) == {"trial-failed": "error"}


def test_only_a_remedy_that_passed_is_verified_and_carried():
    def attempt(flag, status):
        return Attempt("gcc-store-merging", (flag,), outcomes=(Outcome("store-merging", "Release", status),))

    report = verdict(machine(trials=WRONG, attempts=(attempt("-fuseless", "run-failed"), attempt("-fcure", "passed"))))
    assert [remedy.text.split()[1] for remedy in report.findings[0].remedies if remedy.verified] == ["-fcure"]
    assert report.plan.host_cures == ("-fcure",)


def test_heavy_headers_alone_are_a_warning_and_one_cause_is_one_finding():
    clash = 'mathcalls.h(79): error: exception specification is incompatible with that of previous function "sinpi"'
    assert severities(machine(trials=failing("heavy", clash))) == {"glibc-header-clash": "warning"}
    both = (
        Outcome("stdlib", "Release", "build-failed", clash),
        Outcome("heavy", "Release", "build-failed", "error: x"),
    )
    assert severities(machine(trials=both)) == {"glibc-header-clash": "error"}


@pytest.mark.parametrize(
    ("archs", "gpu", "expected"),
    [
        (("80-real",), 87, None),
        (("86-real",), 80, "error"),
        (("90a",), 100, "error"),
        (("100f-real",), 103, None),
        (("100f",), 120, "error"),
        (("75-virtual",), 120, None),
        (("all-major",), 89, None),
        ((), 121, None),
        ((), 61, "error"),
    ],
)
def test_architecture_coverage(archs, gpu, expected):
    assert severities(asking(*archs, gpus=(Gpu(0, "card", gpu),))).get("no-kernel-image") == expected


def test_an_old_driver_is_an_error_only_where_the_gpu_depends_on_ptx():
    assumed = "nvcc=12.4 gcc=11.4 driver=535 gpu=8.6"
    assert severities(asking("86", assumed=assumed))["ptx-newer-than-driver"] == "warning"
    assert severities(asking("75", assumed=assumed))["ptx-newer-than-driver"] == "error"


def test_no_gpu_is_an_error_only_on_request():
    facts = no_gpu(0, driver={"state": "absent"})
    assert (verdict(facts).ok, verdict(facts, require_gpu=True).ok) == (True, False)


def test_a_toolkit_newer_than_the_tables_raises_nothing():
    assert (
        severities(
            machine("nvcc=15.0 gcc=18", driver={"state": "unknown", "cuda": ""}, request={"archs": ("150",)}, gpus=())
        )
        == {}
    )


@pytest.mark.parametrize(
    ("system", "command"),
    [
        ({"ids": ("ubuntu", "debian")}, "apt install g++-12"),
        ({"ids": ("rocky", "rhel")}, "dnf install gcc-toolset-12"),
        ({"ids": ("arch",)}, "pacman -S gcc12"),
        ({"conda": True}, "conda install -c conda-forge gxx=12"),
    ],
)
def test_remedies_fit_the_distribution(system, command):
    assert command in verdict(machine("nvcc=12.1", system=system)).findings[0].remedies[0].text
