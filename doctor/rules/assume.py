"""Judging a machine that is not this one."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from gpudoctor.checks import tables
from gpudoctor.model.errors import UsageError, unknown
from gpudoctor.model.facts import Component, Driver, Facts, Gpu, Host, Nvrtc, Outcome, Python, Toolkit
from gpudoctor.model.rule import RuleBook
from gpudoctor.toolchain import archs
from gpudoctor.toolchain.versions import major, parse_version, release

# Each component's name is a key too.
_KEYS = ("gcc", "clang", "nvcc", "glibc", "driver", "gpu", "torch")


def parse_assumptions(pairs: Iterable[str], components: Collection[str]) -> dict[str, str]:
    """The values of --assume, checked and in one spelling."""
    assumed: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.lower().partition("="))
        if not equals:
            raise UsageError(f"--assume takes KEY=VALUE, such as gcc=5.4, not '{pair}'")
        if key not in _KEYS and key not in components:
            raise unknown("--assume key", key, (*_KEYS, *components))
        try:
            if key == "gpu":
                value = _gpus(f"{assumed.get(key, '')} {value}")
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
    return ",".join(dict.fromkeys(archs.dotted(archs.parse_capability(word)) for word in archs.parse_list(text)))


def _torch(version: str) -> Python:
    match = re.fullmatch(r"([^+]+)(?:\+(?:cpu|cu([0-9]{1,2})([0-9])))?", version)
    if not match:
        raise UsageError(f"'{version}' is not a torch version such as 2.6.0+cu124")
    parse_version(match[1])
    return Python("assumed", named=True, torch=version, torch_cuda=f"{match[2]}.{match[3]}" if match[2] else "")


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
    components = {name: Component("assumed", version=version) for name, version in assumed.items() if name not in _KEYS}
    facts = replace(facts, components=facts.components | components)
    if version := assumed.get("driver"):
        facts = replace(facts, driver=Driver("assumed", version=version, cuda=tables.cuda_of_driver(version)), gpus=())
    if "gpu" in assumed:
        capabilities = map(archs.parse_capability, assumed["gpu"].split(","))
        gpus = tuple(Gpu(index, "assumed GPU", number) for index, number in enumerate(capabilities))
        facts = replace(facts, gpus=gpus, driver=facts.driver if facts.gpus or "driver" in assumed else Driver())
    # The environment that gpudoctor runs in says nothing of another machine's. One that is named is meant to go there.
    if "torch" in assumed:
        facts = replace(facts, python=_torch(assumed["torch"]), nvrtc=Nvrtc())
    elif assumed.keys() & {"nvcc", "driver", "gpu"} and not facts.python.named:
        facts = replace(
            facts, python=Python(path=facts.python.path, site_packages=facts.python.site_packages), nvrtc=Nvrtc()
        )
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
    tabled = release(version) <= release(tables.newest_cuda())
    return Toolkit(
        "assumed",
        detail="" if tabled else f"its limits are unknown: the tables end at CUDA {tables.newest_cuda()}",
        version=version,
        archs=tables.archs_of(version) if tabled else (),
        standards=tables.standards_of(version) if tabled else (),
        max_gcc=tables.host_ceiling(version, "gcc"),
        max_clang=tables.host_ceiling(version, "clang"),
    )
