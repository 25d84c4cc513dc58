"""Judging a machine that is not this one."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from gpudoctor.checks import gpus, tables
from gpudoctor.model.errors import UsageError, unknown
from gpudoctor.model.facts import CMake, Driver, Facts, Gpu, Host, Nvrtc, Outcome, Python, Toolkit
from gpudoctor.model.rule import RuleBook
from gpudoctor.toolchain import archs
from gpudoctor.toolchain.versions import major, parse_version

_KEYS = ("gcc", "clang", "nvcc", "glibc", "driver", "gpu", "torch", "cmake")


def parse_assumptions(pairs: Iterable[str]) -> dict[str, str]:
    """The values of --assume, checked and in one spelling."""
    assumed: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.lower().partition("="))
        if not equals:
            raise UsageError(f"--assume takes KEY=VALUE, such as gcc=5.4, not '{pair}'")
        key = "nvcc" if key == "cuda" else key
        if key not in _KEYS:
            raise unknown("--assume key", key, _KEYS)
        try:
            if key == "gpu":
                value = _gpus(f"{assumed.get(key, '')},{value}")
            elif key == "torch":
                _torch(value)
            else:
                value = parse_version(value)
        except UsageError as error:
            raise UsageError(f"--assume {key}: {error}") from error
        if key != "gpu" and assumed.get(key, value) != value:
            raise UsageError(f"--assume {key} is given twice, as {assumed[key]} and {value}")
        if key == "driver" and major(value) < 100:
            raise UsageError(f"--assume driver takes the driver's own version, such as 535, not CUDA's ({value})")
        assumed[key] = value
    if "gcc" in assumed and "clang" in assumed:
        raise UsageError("--assume takes gcc or clang, not both: nvcc has one host compiler")
    return assumed


def _gpus(text: str) -> str:
    """Names hold spaces, so only commas part them."""
    numbers: list[int] = []
    for item in filter(str.strip, text.split(",")) if text.strip(", ") else [text]:
        try:
            named = gpus.capability_of(item)
            numbers += [named] if named else map(archs.parse_capability, archs.parse_list(item))
        except UsageError as error:
            raise UsageError(f"{error}; or name the GPU, such as H100 or 'RTX 4090'") from error
    return ",".join(dict.fromkeys(map(archs.dotted, numbers)))


def _torch(version: str) -> Python:
    match = re.fullmatch(r"([^+]+)(?:\+(cpu|cu([0-9]{1,2})([0-9])))?", version)
    if not match:
        raise UsageError(f"'{version}' is not a torch version such as 2.6.0+cu124")
    plain = parse_version(match[1])
    cuda = f"{match[3]}.{match[4]}" if match[3] else "" if match[2] else tables.default_cuda_of_torch(plain)
    if not (cuda or match[2]):
        raise UsageError(f"the CUDA of torch {plain} is not known; give its tag, as in {plain}+cu130")
    return Python("assumed", named=True, torch=version, torch_cuda=cuda, torch_archs=tables.archs_of_torch(plain, cuda))


def apply(facts: Facts, assumed: Mapping[str, str], book: RuleBook) -> Facts:
    """Put the assumed tools in, and take out what was probed or tried with the ones they replace."""
    if not assumed:
        return facts
    for family in ("gcc", "clang"):
        if version := assumed.get(family):
            libstdcxx = str(major(version)) if family == "gcc" else ""
            facts = replace(facts, host=Host("assumed", family=family, version=version, libstdcxx=libstdcxx))
    if "glibc" in assumed:
        facts = replace(facts, host=replace(facts.host, glibc=assumed["glibc"]))
    if "nvcc" in assumed:
        facts = replace(facts, toolkit=_toolkit(assumed["nvcc"]), libraries=None, project=None)
    if "cmake" in assumed:
        facts = replace(facts, cmake=CMake("assumed", version=assumed["cmake"]))
    if version := assumed.get("driver"):
        cuda = tables.cuda_of_driver(version)
        detail = "" if cuda else "it is newer than gpudoctor knows"
        facts = replace(facts, driver=Driver("assumed", detail, version=version, cuda=cuda), gpus=())
    if "gpu" in assumed:
        capabilities = map(archs.parse_capability, assumed["gpu"].split(","))
        named = tuple(Gpu(index, "assumed GPU", number) for index, number in enumerate(capabilities))
        facts = replace(facts, gpus=named, driver=facts.driver if facts.gpus or "driver" in assumed else Driver())
    # The environment that gpudoctor runs in says nothing of another machine's. One that is named is meant to go there.
    if "torch" in assumed:
        facts = replace(facts, python=_torch(assumed["torch"]), nvrtc=Nvrtc(), jit_compilers=())
    elif assumed.keys() & {"nvcc", *(() if facts.python.active else ("driver", "gpu"))} and not facts.python.named:
        bare = Python(
            path=facts.python.path, site_packages=facts.python.site_packages, installer=facts.python.installer
        )
        facts = replace(facts, python=bare, nvrtc=Nvrtc(), jit_compilers=())
    facts = replace(facts, assumed={**facts.assumed, **assumed})
    kept = tuple(outcome for outcome in facts.trials if _still_counts(outcome, facts, book))
    return replace(facts, trials=kept, attempts=facts.attempts if kept == facts.trials else ())


def _still_counts(outcome: Outcome, facts: Facts, book: RuleBook) -> bool:
    if (rule := book.rules.get(outcome.trial)) and rule.pattern:
        on_device = rule.side == "device"
        return facts.can_try(uses_nvcc=on_device) and (facts.can_launch or not on_device)
    trial = book.trials.get(outcome.trial)
    on_replaced_gpu = outcome.on_gpu and outcome.failed and not facts.can_launch
    if trial and trial.built_as_by_torch and "torch" in facts.assumed:
        return False
    return facts.can_try(uses_nvcc=trial is None or trial.uses_nvcc) and not on_replaced_gpu


def _toolkit(version: str) -> Toolkit:
    version = version if "." in version else f"{version}.0"
    tabled = not tables.is_beyond(version)
    return Toolkit(
        "assumed",
        detail="" if tabled else f"it is newer than gpudoctor knows: the tables end at CUDA {tables.newest_cuda()}",
        version=version,
        archs=tables.archs_of(version) if tabled else (),
        standards=tables.standards_of(version) if tabled else (),
        max_gcc=tables.host_ceiling(version, "gcc"),
        max_clang=tables.host_ceiling(version, "clang"),
    )
