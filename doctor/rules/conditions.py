"""The small language of rule files: conditions on facts, and text with facts filled in."""

import re
from collections.abc import Iterable, Mapping

from gpudoctor.model.errors import unknown
from gpudoctor.toolchain import versions

Condition = dict[str, str]
# A fact may have several values, as `arch` does. An unknown fact has none.
FactValues = Mapping[str, tuple[str, ...]]

VERSION_KEYS = (
    *("gcc", "clang", "libstdcxx", "glibc", "nvcc", "ptxas", "nvrtc", "cmake", "driver", "driver_cuda"),
    *("gpu", "arch", "std", "torch", "torch_cuda"),
)
WORD_KEYS = ("family", "machine", "os", "platform")
_PLACEHOLDER = re.compile(r"\{([a-z_]+)\}")


def validate(condition: Condition) -> None:
    for key, wanted in condition.items():
        if key in VERSION_KEYS:
            versions.parse_range(wanted)
        elif key not in WORD_KEYS:
            raise unknown("fact", key, VERSION_KEYS + WORD_KEYS)


def holds(condition: Condition, view: FactValues) -> bool:
    return all(
        any(versions.within(value, wanted) if key in VERSION_KEYS else value == wanted.lower() for value in values)
        for key, wanted in condition.items()
        for values in [view.get(key, ())]
    )


def first_holding(conditions: Iterable[Condition], view: FactValues) -> Condition | None:
    return next((condition for condition in conditions if holds(condition, view)), None)


def describe(condition: Condition) -> str:
    return " with ".join(f"{key} {wanted}" for key, wanted in condition.items()) or "always"


def fill(template: str, view: FactValues) -> str | None:
    """Fill in each `{fact}`. A `[[part]]` is dropped if a fact in it is unknown; outside one, the result is None."""

    def known(text: str) -> bool:
        return all(view.get(name) for name in _PLACEHOLDER.findall(text))

    kept = re.sub(r"\[\[(.*?)\]\]", lambda part: part[1] if known(part[1]) else "", template)
    return _PLACEHOLDER.sub(lambda name: ", ".join(view[name[1]]), kept) if known(kept) else None


def generic(template: str) -> str:
    """The text as a manual shows it, with no machine at hand."""
    return _PLACEHOLDER.sub(lambda name: name[1].upper(), re.sub(r"\[\[.*?\]\]", "", template))
