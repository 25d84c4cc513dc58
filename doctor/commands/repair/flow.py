"""The flow behind `repair`: check, change the least that may help, and check again until it passes."""

import contextlib
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from gpudoctor.commands.repair.installer import Installer, Solution, locking
from gpudoctor.commands.repair.lock_file import write_lock
from gpudoctor.commands.repair.miscompiles import miscompiles_in, require_right_results, require_same_frameworks
from gpudoctor.commands.repair.planner import Planner, Proposal, faults_in
from gpudoctor.commands.repair.result import DeadEndError, Repair, Step
from gpudoctor.commands.repair.summary import summary
from gpudoctor.engine.binaries import judge_binaries
from gpudoctor.engine.frameworks import run_frameworks
from gpudoctor.engine.lock import UNFIT_FOR_A_LOCK, find_lock, read_lock, with_lock
from gpudoctor.intercept.variables import lock_variables
from gpudoctor.model.errors import NotInstalledError, UsageError
from gpudoctor.model.lock import LOCK_SCHEMA, Lock, Wanted
from gpudoctor.model.options import Options
from gpudoctor.model.report import Report
from gpudoctor.model.rule import RuleBook
from gpudoctor.model.secrets import masked_data
from gpudoctor.system.files import require_writable
from gpudoctor.system.uv import NoSolutionError
from gpudoctor.system.workspace import Workspace

Check = Callable[[Options, Workspace], Report]
# Whether the user agrees to these steps.
Ask = Callable[[Sequence[Step]], bool]
NO_LOCK = Lock(LOCK_SCHEMA)
_MOST_ROUNDS = 12


class _DeclinedError(Exception):
    pass


class Repairer:
    """One run, for the lock that is to be at `file`. `found` is the one that applies now, which may lie above it."""

    def __init__(
        self,
        file: Path,
        found: Path | None,
        check: Check,
        ask: Ask,
        options: Options,
        book: RuleBook,
        workspace: Workspace,
    ) -> None:
        self._file, self._found, self._check, self._ask = file, found, check, ask
        self._options, self._book, self._workspace = options, book, workspace
        self._steps: list[Step] = []
        self._agreed = 0
        self._report: Report | None = None

    def repair(self) -> Repair:
        """The lock is written only after the proof."""
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(locking(self._file.parent))
            self._installer = Installer(self._file, self._workspace, cleanup)
            try:
                return self._until_it_passes()
            except DeadEndError as error:
                return self._unfinished(f"Not repaired: {error}.")
            except _DeclinedError:
                return self._unfinished(
                    "Nothing was changed. `gpudoctor repair --yes` does this, and goes on until the check passes."
                )

    def _until_it_passes(self) -> Repair:
        stored = read_lock(self._found) if self._found else NO_LOCK
        lock = self._usable(stored)
        planner = Planner(lock, self._options, self._book, self._workspace)
        cured: dict[str, None] = {}
        miscompiles: dict[str, None] = {}
        for _ in range(_MOST_ROUNDS):
            report = self._report = self._check(*self._under(lock))
            cured |= dict.fromkeys(fault.id for fault in faults_in(report, self._options))
            miscompiles |= miscompiles_in(report.facts)
            if (proposal := planner.next(report, lock)) is None:
                return self._finish(
                    stored,
                    lock,
                    (*cured, *(each for each in miscompiles if each not in miscompiles_in(report.facts))),
                    report,
                )
            lock = self._taking(proposal, lock, report)
        raise DeadEndError(f"the check still fails after {_MOST_ROUNDS} changes")

    def _usable(self, lock: Lock) -> Lock:
        """With its packages installed, and without the compilers that it found on another machine."""
        if lock.has_packages and not self._installer.toolchain(lock).is_installed:
            solution = self._installer.find(lock)
            self._steps.append(
                Step(f"{summary(replace(lock, install=Wanted()), lock)}, as the lock names them", solution.size)
            )
            self._agree()
            self._installer.install(solution)
            self._installer.toolchain(lock).add_user(self._found or self._file)
            self._steps[-1] = replace(self._steps[-1], applied=True)
        if lock.nvcc and not self._finds(replace(lock, host_compiler="")):
            self._steps.append(Step(f"do without the lock's nvcc {lock.nvcc}, which is not here"))
            lock = replace(lock, nvcc="")
        if lock.host_compiler and not self._finds(lock):
            self._steps.append(Step(f"do without the lock's {lock.host_compiler}, which is not here"))
            lock = replace(lock, host_compiler="")
        return lock

    def _finds(self, lock: Lock) -> bool:
        try:
            with_lock(self._options, lock, self._file, self._workspace)
        except NotInstalledError:
            return False
        return True

    def _under(self, lock: Lock) -> tuple[Options, Workspace]:
        return under(lock, self._file, self._options, self._workspace)

    def _taking(self, proposal: Proposal, lock: Lock, report: Report) -> Lock:
        """Its packages are installed. An edit is only tried."""
        require_writable(self._file, "the lock")
        solution = Solution(proposal.lock, 0)
        if proposal.choices:
            try:
                solution = self._installer.solve(
                    proposal.lock, proposal.choices, [g.capability for g in report.facts.gpus]
                )
            except NoSolutionError as error:
                raise DeadEndError(f"the packages that it takes cannot be had ({error})") from error
        self._steps.append(Step(summary(lock, solution.lock), solution.size))
        if proposal.choices:
            self._agree()
            self._installer.install(solution)
        return solution.lock

    def _agree(self) -> None:
        if self._steps[self._agreed :] and not self._ask(self._steps[self._agreed :]):
            raise _DeclinedError
        self._agreed = len(self._steps)

    def _finish(self, stored: Lock, lock: Lock, cured: tuple[str, ...], report: Report) -> Repair:
        require_right_results(lock.install, report.facts, self._book)
        if set(lock.install.replaced) - {"nvcc", *stored.install.replaced}:
            require_same_frameworks(lock.install, self._working_frameworks(NO_LOCK), self._working_frameworks(lock))
        file = self._found
        if lock != stored:
            self._agree()
            lock, file = (
                replace(self._with_given(lock), cured=tuple(dict.fromkeys((*stored.cured, *cured)))),
                self._file,
            )
            if masked_data(lock.flags.split()) != lock.flags.split():
                raise UsageError("--flags holds a secret, which a lock must not; give it to `run` only")
            if re.search(UNFIT_FOR_A_LOCK, lock.flags):
                raise UsageError("--flags names a path or a program, which a lock must not; put it in gpudoctor.toml")
            write_lock(file, lock)
        if file and lock.has_packages:
            self._installer.toolchain(lock).add_user(file)
        proof = _proof(report)
        verdict = f"Nothing to repair: {proof}."
        if self._steps:
            folder = (file or self._file).parent
            there = "" if Path.cwd().is_relative_to(folder) else f" in {folder}"
            # make would keep what was built in Debug, and CMake its compilers.
            verdict = f"Repaired: {proof}. Next: delete any old build, and run `gpudoctor run -- BUILD`{there}."
        steps = tuple(replace(step, applied=True) for step in self._steps)
        return Repair(True, steps, cured, report.findings, verdict, str(file) if file else None)

    def _working_frameworks(self, lock: Lock) -> set[str]:
        options, workspace = self._under(lock)
        runs = run_frameworks(judge_binaries((), options, self._book, workspace), options, self._book, workspace)[0]
        return {run.name for run in runs if run.status != "failed"}

    def _with_given(self, lock: Lock) -> Lock:
        """The proof was made under the command line's settings, so later builds need them too."""
        given = {name: getattr(self._options, name) for name in ("arch", "std", "flags", "requires")}
        values = {name: each.value for name, each in given.items() if each and not each.in_config}
        values |= {
            name: f"{getattr(lock, name)} {values[name]}".strip() for name in ("flags", "requires") if name in values
        }
        return replace(lock, fix=lock.fix or self._options.fix, **values)

    def _unfinished(self, verdict: str) -> Repair:
        if self._report is None and self._found:
            return Repair(False, tuple(self._steps), verdict=verdict, lock=str(self._found))
        return Repair(False, tuple(self._steps), (), self._report.findings if self._report else (), verdict)


def under(lock: Lock, file: Path, options: Options, workspace: Workspace) -> tuple[Options, Workspace]:
    """What `run` would give a command, if that lock were at `file`."""
    if lock == NO_LOCK:
        return options, workspace
    options = with_lock(options, lock, file, workspace)
    environ = {**workspace.environ, **lock_variables(options.lock, workspace.environ)}
    return options, replace(workspace, environ=environ)


def _proof(report: Report) -> str:
    facts = report.facts
    passed = "the trials and the project's check pass" if facts.project else "the trials pass"
    has_run = facts.can_launch and any(outcome.on_gpu and not outcome.failed for outcome in facts.trials)
    return f"{passed} in Release, and {'a kernel ran' if has_run else 'no kernel was run'}"


def undo(file: Path, workspace: Workspace) -> Repair:
    """Remove the lock, damaged or not, and what only it used."""
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(locking(file.parent))
        steps = []
        if file.is_symlink() or file.exists():
            file.unlink()
            steps.append(Step(f"remove {file}", applied=True))
        if Installer(file, workspace, cleanup).remove_what_only_it_used():
            steps.append(Step("remove its packages; programs that link to them need building again", applied=True))
    if not steps and (above := find_lock([file.parent])):
        undoing = shlex.join(["gpudoctor", "repair", "--undo", str(above.parent)])
        return Repair(False, verdict=f"Nothing was undone: the lock is {above}, which `{undoing}` removes.")
    return Repair(
        True,
        tuple(steps),
        verdict="Undone." if steps else f"Nothing to undo: there is no {file}. For an environment, give --python.",
    )
