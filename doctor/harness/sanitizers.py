"""The sanitizers that `test --sanitize` runs kernels under: how to build for each, start it and read its reports."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gpudoctor.checks import FOLDER
from gpudoctor.compile.build import build_with_host
from gpudoctor.harness.cases import Place
from gpudoctor.model.facts import Facts
from gpudoctor.model.report import Plan
from gpudoctor.model.text import first_errors, printable, shorten
from gpudoctor.probe.toolkit import find_compute_sanitizer
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.arguments import behind_xcompiler
from gpudoctor.toolchain.versions import major

_GPU_TOOLS = {
    # Without padding, a read past one allocation can land in the next.
    "memcheck": ("--padding=4096",),
    "racecheck": (),
    "initcheck": (),
    "synccheck": (),
}
# Apart, since nvcc would split a list at its commas.
_CPU_FLAGS = ("-fsanitize=address", "-fsanitize=undefined", "-fno-sanitize-recover=all", "-g")
_GPU_LINE = re.compile(r"(?m)^========= +(\S.*)$")
_NO_GPU_REPORT = re.compile(r"COMPUTE-SANITIZER|.*SUMMARY")
_GPU_BACKTRACE = re.compile(r"Saved host backtrace|Host Frame")
_CPU_LINE = re.compile(r"(?m)^.*: runtime error: .*|(?<=SUMMARY: AddressSanitizer: ).*|^(?:READ|WRITE) of size [0-9]+")
_CPU_FRAME = re.compile(r"(?m)^ *#[0-9]+ 0x\w+ in (.* (?!\S*sanitizer)\S+:[0-9]+)")
_MOST_LINES = 4


class SanitizerMissingError(Exception):
    """A sanitizer is not installed, or does not work."""

    def __init__(self, evidence: str, remedy: str) -> None:
        super().__init__(evidence)
        self.remedy = remedy


@dataclass(frozen=True, slots=True)
class Sanitizer:
    """One pass over the cases of one place."""

    name: str
    place: Place
    # What a worker is started with.
    launcher: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)

    def building(self, plan: Plan) -> Plan:
        """The plan with the flags that this sanitizer needs."""
        if self.place == "gpu":
            return replace(plan, cuda_flags=(*plan.cuda_flags, "-lineinfo"))
        cuda_flags = (*plan.cuda_flags, *behind_xcompiler(_CPU_FLAGS))
        return replace(plan, cuda_flags=cuda_flags, cxx_flags=(*plan.cxx_flags, *_CPU_FLAGS))

    def report_in(self, output: str) -> str:
        """The start of the first report in a worker's output, with the kernel and the line; or nothing."""
        if self.place == "cpu":
            lines = _CPU_LINE.findall(output)
            # A fault inside memcpy or the like is summed up under that name.
            if lines and ": runtime error: " not in lines[0] and (frame := _CPU_FRAME.search(output)):
                lines = [*lines[:1], lines[-1].partition(" ")[0], f"at {frame[1]}"]
        else:
            lines = [line for line in _GPU_LINE.findall(output) if not _NO_GPU_REPORT.match(line)]
            lines = lines[: next((at for at, line in enumerate(lines) if _GPU_BACKTRACE.match(line)), None)]
        shown = [shorten(printable(line).strip(), 300) for line in dict.fromkeys(lines)][:_MOST_LINES]
        return f"{self.name}: " + "\n".join(shown) if shown else ""


def gpu_sanitizers(facts: Facts, workspace: Workspace) -> list[Sanitizer]:
    """compute-sanitizer's four tools. May raise SanitizerMissingError."""
    tool = find_compute_sanitizer(facts.toolkit, workspace)
    if not tool:
        release = "-".join(facts.toolkit.version.split(".")[:2])
        wheel = "nvidia-cuda-sanitizer-api" + ("-cu12" if major(facts.toolkit.version) < 13 else "")
        remedy = f"install cuda-sanitizer-{release} with apt or dnf, cuda-sanitizer-api with conda, or {wheel} with pip"
        raise SanitizerMissingError("compute-sanitizer is neither in the toolkit nor on PATH", remedy)
    # The probes of CUDA's own libraries fail on purpose, and a kernel's failed call fails its case anyway.
    common = ("--report-api-errors=no", "--show-backtrace=device")
    return [Sanitizer(name, "gpu", (tool, f"--tool={name}", *common, *own)) for name, own in _GPU_TOOLS.items()]


def cpu_sanitizer(plan: Plan, facts: Facts, workspace: Workspace) -> Sanitizer:
    """ASan with UBSan, once a small program has been linked with them. May raise SanitizerMissingError."""
    host = facts.host
    is_gcc = host.family == "gcc"
    packages = f"libgcc-{major(host.version)}-dev" if is_gcc else f"libclang-rt-{major(host.version)}-dev"
    others = "libasan and libubsan with dnf, or libsanitizer" if is_gcc else "compiler-rt with dnf or"
    remedy = f"install {packages} with apt, {others} with conda"
    runtimes = ["libasan.so"] if is_gcc else [f"libclang_rt.asan-{facts.system.machine}.so", "libclang_rt.asan.so"]
    runtime = next(filter(None, (_file_of(name, plan, workspace) for name in runtimes)), "")
    if not runtime:
        raise SanitizerMissingError(f"{host.name} has no {runtimes[0]}", remedy)
    built = build_with_host(FOLDER / "trials" / "empty.cpp", "program", _CPU_FLAGS, plan, facts, workspace)
    if not built.result.ok:
        raise SanitizerMissingError("\n".join(first_errors(built.result.output, 1)), remedy)
    # Python is not built for ASan, which has to be loaded first, and before it can see C++ throw.
    preloaded = [runtime, _file_of("libstdc++.so.6", plan, workspace), workspace.environ.get("LD_PRELOAD", "")]
    options = {"ASAN_OPTIONS": "detect_leaks=0", "UBSAN_OPTIONS": "print_stacktrace=0"}
    return Sanitizer("ASan and UBSan", "cpu", variables={"LD_PRELOAD": ":".join(filter(None, preloaded)), **options})


def _file_of(name: str, plan: Plan, workspace: Workspace) -> str:
    path = workspace.run([plan.cxx or plan.host_compiler or "", f"-print-file-name={name}"]).output.strip()
    return path if os.path.isabs(path) and os.path.isfile(path) else ""
