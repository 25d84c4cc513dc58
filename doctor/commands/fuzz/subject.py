"""The compiler under test, on one side: building programs with it, running them, and telling which come out wrong."""

import dataclasses
import json
import math
import re
import shlex
import shutil
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from gpudoctor.commands.fuzz.expressions import COLUMN_BYTES, ROWS, Expression, Inputs, wrong_rows
from gpudoctor.commands.fuzz.generator import Generator, Target
from gpudoctor.commands.fuzz.source import SUFFIXES, device_batch, host_batch
from gpudoctor.compile.build import Built, Product, build_with_host, build_with_nvcc, link_flags
from gpudoctor.model.facts import BuildType, Facts
from gpudoctor.model.report import Plan
from gpudoctor.model.text import first_errors
from gpudoctor.plan.configure import configure, for_one_gpu, host_side_of_nvcc
from gpudoctor.probe.child import script_command
from gpudoctor.system.cache import Cache
from gpudoctor.system.process import Result
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.arguments import Flags
from gpudoctor.trials.launcher import Launch, Launcher, LaunchError

PER_KERNEL = 16
# Flags that let results differ by right are undone, since the reference is exact.
_EXACT_ON_HOST, _EXACT_ON_DEVICE = ("-fno-fast-math", "-ffp-contract=off"), ("--ftz=false",)
_CRASH = re.compile(
    r"(?i)internal (compiler )?error|died due to signal (11|[4-8])\b|please submit a (full )?bug report"
)
# Once the time is up, a build that is still needed gets this long.
_LEAST_SECONDS = 10


class BatchError(Exception):
    """A batch did not build, crashed or hung, so nothing is known of its results."""


class BreakdownError(BatchError):
    """The compiler crashed, or did not finish in time."""

    def __init__(self, result: Result, source: str) -> None:
        super().__init__(_failure(result, "the compiler"))
        self.source, self.is_hang = source, result.ended == "timeout"


class Subject:
    """The host compiler; or, with a launcher, nvcc."""

    def __init__(self, target: Target, facts: Facts, workspace: Workspace, launcher: Launcher | None = None) -> None:
        self.target, self.side, self.inputs, self._generator = (
            target,
            target.side,
            Inputs(target.seed),
            Generator(target),
        )
        # No program is built twice, and they would push everything else out of the cache.
        self._facts, self._workspace, self._launcher = facts, replace(workspace, cache=Cache(None)), launcher
        self._inputs_file = workspace.new_folder() / "inputs"
        self._inputs_file.write_bytes(self.inputs.data)
        self.deadline = math.inf

    def search(self, numbers: range, seconds: float) -> list[Expression]:
        """Those of the generator's programs that Release gets wrong, built in that time. May raise BatchError."""
        folder = self._workspace.new_folder()
        source, wanted_file = folder / f"batch{SUFFIXES[self.side]}", folder / "wanted"
        arguments = (json.dumps(dataclasses.astuple(self.target)), numbers.start, numbers.stop, PER_KERNEL)
        script = Path(__file__).with_name("batch_child.py")
        command = script_command([sys.executable], script, *map(str, (*arguments, source, wanted_file)))
        writing = replace(self._workspace, environ={**self._workspace.environ, "OPENBLAS_NUM_THREADS": "1"})
        _require(writing.run(command), "writing the programs")
        seen = self._results(source, len(numbers), PER_KERNEL, self._plan("Release"), seconds)
        wanted = wanted_file.read_bytes()
        shutil.rmtree(folder)
        # Those that differ only in which NaN they have are sorted out here.
        suspects = [
            (at, self._generator.program(n)) for at, n in enumerate(numbers) if _slot(seen, at) != _slot(wanted, at)
        ]
        return [program for at, program in suspects if wrong_rows(_slot(seen, at), self.inputs.evaluate(program))]

    def wrong_rows(
        self, programs: Sequence[Expression], build_type: BuildType = "Release", cure: Flags = ()
    ) -> list[list[int]]:
        """For each program, built as a function of its own. May raise BatchError."""
        if not programs:
            return []
        text = device_batch(programs, 1) if self.side == "device" else host_batch(programs, self.inputs)
        seen = self._results(self._written(text), len(programs), 1, self._plan(build_type, cure))
        return [wrong_rows(_slot(seen, at), self.inputs.evaluate(program)) for at, program in enumerate(programs)]

    def run_alone(self, text: str) -> list[Result]:
        """Build a stand-alone program in Release and in Debug, and run each."""
        plans = (self._plan("Release"), self._plan("Debug"))
        with ThreadPoolExecutor(2) as pool:
            builds = list(pool.map(lambda plan: self._build(self._written(text), "program", plan), plans))
        return [self._within().run([str(b.path)]) if b.result.ok else b.result._replace(code=2) for b in builds]

    def command(self, file_name: str, build_type: BuildType) -> str:
        """What builds a stand-alone program, without this machine's paths to the compilers."""
        plan = self._plan(build_type)
        if self.side == "device":
            return shlex.join(["nvcc", *plan.cuda_flags, file_name, *link_flags(replace(plan, cxx=plan.host_compiler))])
        return shlex.join(["g++" if self._facts.host.family == "gcc" else "clang++", *plan.cxx_flags, file_name])

    def _plan(self, build_type: BuildType, cure: Flags = ()) -> Plan:
        plan = configure(self._facts, build_type, device_debug=build_type == "Debug")
        if self.side == "host":
            # --flags reach host code through nvcc, and CXXFLAGS directly. A program is built under both.
            through_nvcc = host_side_of_nvcc(plan, self._facts)
            flags = plan.cxx_flags if set(through_nvcc) <= set(plan.cxx_flags) else (*through_nvcc, *plan.cxx_flags)
            return replace(plan, cxx_flags=(*flags, *_EXACT_ON_HOST, *cure))
        plan = for_one_gpu(plan, self._facts, f"sm_{self.target.capability}")
        return replace(plan, cuda_flags=(*plan.cuda_flags, *_EXACT_ON_DEVICE, *cure))

    def _written(self, text: str) -> Path:
        source = self._workspace.new_folder() / f"programs{SUFFIXES[self.side]}"
        source.write_text(text)
        return source

    def _build(self, source: Path, product: Product, plan: Plan, seconds: float = 0) -> Built:
        if self.side == "device":
            return build_with_nvcc(source, product, plan, self._facts, self._within(seconds))
        return build_with_host(source, product, plan.cxx_flags, plan, self._facts, self._within(seconds))

    def _within(self, seconds: float = 0) -> Workspace:
        seconds = seconds or max(_LEAST_SECONDS, self.deadline - time.monotonic())
        return replace(self._workspace, timeout=min(seconds, self._workspace.timeout))

    def _results(self, source: Path, count: int, per_kernel: int, plan: Plan, seconds: float = 0) -> bytes:
        built = self._build(source, "cubin" if self._launcher else "program", plan, seconds)
        try:
            result = built.result
            if result.ended == "timeout" or result.code < 0 or (not result.ok and _CRASH.search(result.output)):
                raise BreakdownError(result, source.read_text())
            _require(built.result, "the compiler")
            if not self._launcher:
                results = built.path.with_name("results")
                command = (built.path, self._inputs_file, results, self.inputs.uniform)
                _require(self._within(seconds).run(list(map(str, command))), "the program")
                return results.read_bytes()
            starts = enumerate(range(0, count * COLUMN_BYTES, per_kernel * COLUMN_BYTES))
            launches = [Launch(f"k{number}", 0, start, self.inputs.uniform) for number, start in starts]
            return self._launcher.run(built.path, launches, self.inputs.data, count * COLUMN_BYTES, ROWS).results
        except LaunchError as error:
            raise BatchError(str(error)) from error
        finally:
            shutil.rmtree(built.path.parent, ignore_errors=True)


def _slot(results: bytes, at: int) -> bytes:
    return results[at * COLUMN_BYTES : (at + 1) * COLUMN_BYTES]


def _require(result: Result, who: str) -> None:
    if not result.ok:
        raise BatchError(_failure(result, who))


def _failure(result: Result, who: str) -> str:
    return ": ".join((f"{who} {result.ending}", *first_errors(result.output, 1)))
