"""Declaring an operator and its cases."""

import inspect
import numbers
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gpudoctor.checks import FOLDER
from gpudoctor.harness.arguments import ASSIGN_TO, Argument, Mode
from gpudoctor.harness.cases import PLACES, CaseIds, DeclaredCase, Operator, Place, declared
from gpudoctor.harness.cases import RuntimeKernel as RuntimeKernel
from gpudoctor.model.errors import UsageError

_BUNDLED = (FOLDER / "operators" / "__init__.py").resolve().parent


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Case(DeclaredCase):
    """One set of arguments for an operator. `FunctionCompare.case` makes them."""

    operator: "FunctionCompare"

    def run(self, *, seed: int = 0, places: Iterable[Place] | None = None) -> dict[str, str]:
        """Run this case under the plan; see `FunctionCompare.run`."""
        __tracebackhide__ = True
        from gpudoctor.api.embedded import run_or_raise

        return run_or_raise([self], seed, None if places is None else _parse_places(places))


class FunctionCompare(Operator):
    """An operator: kernels in a .cu file, and a NumPy reference that both are held against.

    `reference(*inputs, **config)` gets floating-point inputs as float64, and returns one array per output.
    `prepare(*inputs, **config)` may replace the dense inputs that were drawn, to make them consistent.
    `deterministic` says that the kernels give the same bits on every run, so that `fleet` may compare GPUs by them.
    """

    def __init__(
        self,
        name: str,
        *,
        reference: Callable[..., Any],
        source: str | Path | None = None,
        kernel: str | None = None,
        modes: Iterable[Mode] = (ASSIGN_TO,),
        prepare: Callable[..., Any] | None = None,
        deterministic: bool | None = None,
    ) -> None:
        self.name, self.kernel = name, kernel or name
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", self.kernel):
            raise UsageError(f"the kernel name {self.kernel!r} must be a C identifier")
        frame = inspect.currentframe()
        caller = Path(frame.f_back.f_code.co_filename if frame and frame.f_back else name).resolve()
        self.declared_in = caller
        self.source = (caller.parent / source).resolve() if source else caller.with_suffix(".cu")
        if not self.source.is_file():
            raise UsageError(f"operator '{name}': its source {self.source} does not exist")
        self.reference, self.prepare, self.modes = reference, prepare, tuple(modes)
        # The bundled kernels add no floats atomically. Of other people's, that is not known.
        self.deterministic = caller.is_relative_to(_BUNDLED) if deterministic is None else deterministic
        self.cases: list[Case] = []
        self._ids = CaseIds()

    def case(
        self,
        inputs: Iterable[Argument],
        outputs: Iterable[Argument],
        config: Mapping[str, float] | None = None,
        *,
        name: str | None = None,
        suite: Literal["quick", "full"] = "quick",
        places: Iterable[Place] = PLACES,
        rtol: float | None = None,
        atol: float | None = None,
        exact: bool = False,
        min_arch: int = 0,
        runtime_kernel: RuntimeKernel | None = None,
    ) -> Case:
        """Add a case. The parameters are described in docs/operators.md."""
        ins, outs, settings = self._arguments(inputs, "inputs"), self._arguments(outputs, "outputs"), dict(config or {})
        self._check(ins, outs, settings)
        for label, value in (("rtol", rtol), ("atol", atol), ("min_arch", min_arch)):
            is_default = value is None and label != "min_arch"
            if not is_default and not (isinstance(value, numbers.Real) and float(value) >= 0):
                raise UsageError(
                    f"operator '{self.name}': {label} must be a number that is not negative, not {value!r}"
                )
        if suite not in ("quick", "full"):
            raise UsageError(f"operator '{self.name}': the suite must be 'quick' or 'full', not {suite!r}")
        parts = [*dict.fromkeys(map(str, ins or outs)), *(f"{key}={value:g}" for key, value in settings.items())]
        if any(output.mode is not ASSIGN_TO for output in outs):
            parts.append("accumulate")
        case_id = self._ids.unique(f"{self.name}[{name or ','.join(parts)}]")
        case = Case(
            case_id,
            self,
            ins,
            outs,
            settings,
            suite,
            _parse_places(places),
            rtol,
            atol,
            exact,
            min_arch,
            runtime_kernel,
        )
        self.cases.append(case)
        declared.append(case)
        return case

    def run(self, *, seed: int = 0, places: Iterable[Place] | None = None) -> dict[str, str]:
        """Run every case under the plan, and raise AssertionError if one fails.

        Returns each result's status by id. By default the GPU is used if there is one. `places=["gpu"]` insists on
        it, and `places=["cpu"]` needs only the host compiler.
        """
        __tracebackhide__ = True
        from gpudoctor.api.embedded import run_or_raise

        return run_or_raise(self.cases, seed, None if places is None else _parse_places(places))

    def _arguments(self, given: Iterable[Argument], role: str) -> tuple[Argument, ...]:
        arguments = (given,) if isinstance(given, Argument) else tuple(given)
        for argument in arguments:
            if not isinstance(argument, Argument):
                kinds = "Dense, Sequence, SequenceIds or Sparse"
                raise UsageError(f"operator '{self.name}': {role} must be {kinds}, not {type(argument).__name__}")
        return arguments

    def _check(self, inputs: tuple[Argument, ...], outputs: tuple[Argument, ...], config: dict[str, float]) -> None:
        problem = None
        if not outputs:
            problem = "a case needs at least one output"
        elif unknown := [output.mode.name for output in outputs if output.mode not in self.modes]:
            problem = f"it has no {unknown[0]} mode; declare it with modes=[...]"
        elif any(argument.mode is not ASSIGN_TO for argument in inputs):
            problem = "only outputs have a mode"
        elif others := [key for key, value in config.items() if not isinstance(value, numbers.Real)]:
            problem = f"the config value '{others[0]}' must be a number"
        else:
            try:
                inspect.signature(self.reference).bind(*inputs, **config)
            except TypeError as error:
                problem = f"its reference does not take {len(inputs)} inputs and the config {list(config)}: {error}"
            except ValueError:
                pass  # NumPy's built-in functions have no signature
        if problem:
            raise UsageError(f"operator '{self.name}': {problem}")


def _parse_places(places: Iterable[Place]) -> tuple[Place, ...]:
    given = {places} if isinstance(places, str) else set(places)
    if not given or not given <= set(PLACES):
        raise UsageError(f"places must be some of 'cpu' and 'gpu', not {places!r}")
    return tuple(place for place in PLACES if place in given)
