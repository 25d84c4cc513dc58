"""The small language of rules: conditions on facts, and text with facts filled in."""

import re
from collections.abc import Iterable

from gpudoctor.model.errors import unknown
from gpudoctor.model.rule import Condition, FactValues, Trial
from gpudoctor.toolchain import versions

VERSION_KEYS = (
    *("gcc", "clang", "libstdcxx", "glibc", "nvcc", "ptxas", "nvrtc", "driver", "driver_cuda"),
    *("gpu", "arch", "std", "torch", "torch_cuda", "cmake"),
)
WORD_KEYS = (
    *("family", "machine", "os", "platform", "installer", "driver_age"),
    *("lto", "torch_builds", "driver_can_suit", "has_host", "one_std"),
)
_PLACEHOLDER = re.compile(r"\{([a-z_]+)\}")


def validate(condition: Condition) -> None:
    """Raise UsageError for an unknown fact or a bad range."""
    for key, wanted in condition.items():
        if key in VERSION_KEYS:
            versions.parse_range(wanted)
        elif key not in WORD_KEYS:
            raise unknown("fact", key, (*VERSION_KEYS, *WORD_KEYS))


def holds(condition: Condition, values: FactValues) -> bool:
    """Whether each fact in the condition has a value that fits."""

    def fits(key: str, value: str) -> bool:
        return value == condition[key].lower() if key in WORD_KEYS else versions.within(value, condition[key])

    return all(any(fits(key, value) for value in values.get(key, ())) for key in condition)


def first_holding(conditions: Iterable[Condition], values: FactValues) -> Condition | None:
    """The first condition that holds. An empty one does, so compare the result with None."""
    return next((condition for condition in conditions if holds(condition, values)), None)


def applies(trial: Trial, values: FactValues) -> bool:
    """Whether a trial says that it is for this machine."""
    if first_holding(trial.unless, values) is not None:
        return False
    return not trial.when or first_holding(trial.when, values) is not None


def describe(condition: Condition) -> str:
    """A condition in words."""
    return " with ".join(f"{key} {wanted}" for key, wanted in condition.items()) or "always"


def fill(template: str, values: FactValues) -> str | None:
    """Fill in each `{fact}`. A `[[part]]` is dropped if a fact in it is unknown; outside one, the result is None."""

    def known(text: str) -> bool:
        return all(values.get(name) for name in _PLACEHOLDER.findall(text))

    kept = re.sub(r"\[\[(.*?)\]\]", lambda part: part[1] if known(part[1]) else "", template)
    return _PLACEHOLDER.sub(lambda name: ", ".join(values[name[1]]), kept) if known(kept) else None


def generic(template: str) -> str:
    """The text as a manual shows it, with no machine at hand."""
    return _PLACEHOLDER.sub(lambda name: name[1].upper(), re.sub(r"\[\[.*?\]\]", "", template))
