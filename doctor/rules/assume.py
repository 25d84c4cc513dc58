"""Judging a machine that is not this one."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from gpudoctor.checks import tables
from gpudoctor.model.errors import UsageError, unknown
from gpudoctor.model.facts import Component, Driver, Facts, Gpu, Host, Outcome, Toolkit
from gpudoctor.model.rule import RuleBook
from gpudoctor.toolchain import archs
from gpudoctor.toolchain.versions import major, parse_version, release

# Each component's name is a key too.
_KEYS = ("gcc", "clang", "nvcc", "glibc", "driver", "gpu")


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
            value = _gpus(f"{assumed.get(key, '')} {value}") if key == "gpu" else parse_version(value)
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
        facts = replace(facts, toolkit=_toolkit(assumed["nvcc"]))
    components = {name: Component("assumed", version=version) for name, version in assumed.items() if name not in _KEYS}
    facts = replace(facts, components=facts.components | components)
    if version := assumed.get("driver"):
        facts = replace(facts, driver=Driver("assumed", version=version, cuda=tables.cuda_of_driver(version)), gpus=())
    if "gpu" in assumed:
        capabilities = map(archs.parse_capability, assumed["gpu"].split(","))
        gpus = tuple(Gpu(index, "assumed GPU", number) for index, number in enumerate(capabilities))
        facts = replace(facts, gpus=gpus, driver=facts.driver if facts.gpus or "driver" in assumed else Driver())
    facts = replace(facts, assumed={**facts.assumed, **assumed})
    kept = tuple(outcome for outcome in facts.trials if _still_counts(outcome, facts, book))
    return replace(facts, trials=kept, attempts=facts.attempts if kept == facts.trials else ())


def _still_counts(outcome: Outcome, facts: Facts, book: RuleBook) -> bool:
    trial = book.trials.get(outcome.trial)
    on_replaced_gpu = outcome.on_gpu and outcome.failed and not facts.can_launch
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
