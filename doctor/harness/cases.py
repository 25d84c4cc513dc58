"""Operators and cases as the harness sees them. Users declare them through `gpudoctor.api`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gpudoctor.harness.arguments import Argument

Place = Literal["cpu", "gpu"]
PLACES: tuple[Place, ...] = ("cpu", "gpu")


@dataclass(frozen=True, slots=True)
class RuntimeKernel:
    """A GPU kernel that NVRTC compiles, once per name.

    It is `extern "C"`, and takes a pointer for each input and output, then the first output's size as a long long.
    """

    name: str
    source: str


class Operator:
    """Kernels in a source file, and the reference that they are held against."""

    name: str
    kernel: str
    source: Path
    declared_in: Path
    reference: Callable[..., Any]
    prepare: Callable[..., Any] | None
    deterministic: bool


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class DeclaredCase:
    """One set of arguments for an operator."""

    id: str
    operator: Operator
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    config: Mapping[str, float]
    suite: str
    places: tuple[Place, ...]
    rtol: float | None
    atol: float | None
    exact: bool
    min_arch: int
    runtime_kernel: RuntimeKernel | None

    def __repr__(self) -> str:
        return self.id


class CaseIds:
    """Gives out ids such as `add[3x4]`, with `#2` and so on for a label that is taken."""

    def __init__(self) -> None:
        self._copies: dict[str, int] = {}

    def unique(self, wanted: str) -> str:
        """`wanted`, or the first of its numbered copies that is free."""
        free = wanted
        while free in self._copies:
            self._copies[wanted] += 1
            free = f"{wanted[:-1]}#{self._copies[wanted]}]"
        self._copies[free] = 1
        return free


# Every case of this process, so that none is missed for being declared in one file and owned by another.
declared: list[DeclaredCase] = []
