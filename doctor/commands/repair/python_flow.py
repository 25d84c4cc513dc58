"""The flow behind `repair --python`: change the environment's packages, and take back what makes it worse."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gpudoctor.binaries.distributions import read_distributions
from gpudoctor.checks import repairs
from gpudoctor.commands.repair.flow import NO_LOCK, Ask, under, undo
from gpudoctor.commands.repair.installer import Installer, locking
from gpudoctor.commands.repair.journal import Journal
from gpudoctor.commands.repair.lock_file import write_lock
from gpudoctor.commands.repair.miscompiles import (
    also_replacing,
    miscompiles_in,
    require_right_results,
    require_same_frameworks,
)
from gpudoctor.commands.repair.python_plan import PackagePlan, plan_packages
from gpudoctor.commands.repair.result import DeadEndError, Repair, Step
from gpudoctor.commands.repair.summary import summary
from gpudoctor.engine.binaries import Judged, judge_binaries
from gpudoctor.engine.check import probe
from gpudoctor.engine.frameworks import run_frameworks
from gpudoctor.engine.lock import read_lock
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.model.lock import LOCK_NAME, Lock
from gpudoctor.model.options import Options
from gpudoctor.model.report import Finding, failing
from gpudoctor.model.rule import RuleBook
from gpudoctor.model.text import first_errors
from gpudoctor.probe.python import usable_interpreter
from gpudoctor.system import uv
from gpudoctor.system.files import require_writable
from gpudoctor.system.workspace import Workspace
from gpudoctor.trials.device_patterns import try_device_patterns

_MOST_ROUNDS = 3
_DECLINED = "Nothing more was changed. --yes does this and what it uncovers, and takes back what makes things worse."


class _State(NamedTuple):
    """What is wrong with the environment."""

    judged: Judged
    findings: tuple[Finding, ...]
    # The frameworks that do their job, or with no GPU are imported.
    working: frozenset[str]

    @property
    def faults(self) -> set[tuple[str, str]]:
        return {(each.id, each.package) for each in self.findings if each.severity != "info"}

    def harm_since(self, before: "_State", first: "_State") -> str:
        """In words; nothing if there is none. In a package that was at fault, one fault may uncover another."""
        sound = before.judged.places[0].around.installed.keys() - {package for _, package in before.faults}
        back = first.faults - before.faults
        faults = (each for each in self.findings if each.severity != "info")
        new = [each.title for each in faults if each.package in sound or (each.id, each.package) in back]
        stopped = [f"{name} stopped working" for name in sorted(before.working - self.working)]
        is_no_better = all(each in self.findings for each in before.findings if each.severity != "info")
        return next(iter([*stopped, *new]), "nothing was fixed" if is_no_better else "")


class PythonRepairer:
    """One run, for the environment that the options name."""

    def __init__(self, ask: Ask, options: Options, book: RuleBook, workspace: Workspace) -> None:
        self._ask, self._options, self._book, self._workspace = ask, options, book, workspace
        self._interpreter = interpreter = usable_interpreter(options.python, workspace)
        if interpreter.is_system:
            raise UsageError(
                f"{interpreter.python.path} is a system Python, which other programs rely on; make an environment with "
                "`python3 -m venv`, and repair that. `gpudoctor repair` alone replaces compilers that miscompile"
            )
        self._prefix = Path(interpreter.python.prefix).resolve()
        self._file, self._journal = self._prefix / LOCK_NAME, Journal(self._prefix, interpreter.folders)
        self._steps: list[Step] = []

    def undo(self) -> Repair:
        """Every change that was made to its packages, and its lock."""
        with locking(self._prefix):
            while self._journal.changes:
                change = self._journal.take_back()
                self._steps.append(Step(f"undo the change of {', '.join(change.before | change.after)}", 0, True))
        of_lock = undo(self._file, self._workspace)
        return Repair(True, (*self._steps, *of_lock.steps), verdict="Undone." if self._steps else of_lock.verdict)

    def repair(self) -> Repair:
        """Each change is shown first."""
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(locking(self._prefix))
            if any(not change.finished for change in self._journal.changes[-1:]):
                if not self._ask([step := Step("put back what a repair that was cut short had changed")]):
                    return Repair(False, (step,), verdict=_DECLINED)
                self._journal.take_back()
                self._steps.append(replace(step, applied=True))
            first = state = self._state()
            try:
                for _ in range(_MOST_ROUNDS):
                    if not (plan := self._plan(state)):
                        break
                    state = self._applying(plan, state, first)
                cured = self._cure_miscompiles(state, Installer(self._file, self._workspace, cleanup))
            except DeadEndError as error:
                return self._result(first, state, (), f"Not repaired: {error}." if str(error) else _DECLINED)
            return self._result(first, state, cured, "")

    def _result(self, first: _State, state: _State, miscompiles: tuple[str, ...], stopped: str) -> Repair:
        left = dict.fromkeys(each.id for each in failing(state.findings, self._options.fail_on))
        cured = (*sorted({rule for rule, _ in first.faults - state.faults}), *miscompiles)
        proof = "did its job on the GPU" if state.judged.facts.can_launch else "imports; no GPU is here"
        verdict = f"{'Repaired' if self._steps else 'Nothing to repair'}: `inspect` passes, and each framework {proof}."
        if left or stopped:
            verdict = stopped or f"Not repaired: no change of packages fixes {', '.join(left)}; see above."
        if self._file.exists() and not stopped:
            verdict += " Start programs with `gpudoctor run -- python ...`, which uses the new compilers."
        lock = str(self._file) if self._file.exists() else None
        return Repair(not (left or stopped), tuple(self._steps), cured, state.findings, verdict, lock)

    def _state(self, workspace: Workspace | None = None) -> _State:
        workspace = workspace or self._workspace
        judged = judge_binaries((), self._options, self._book, workspace)
        runs, failures = run_frameworks(judged, self._options, self._book, workspace)
        working = frozenset(run.name for run in runs if run.status != "failed")
        return _State(judged, (*judged.findings, *failures), working)

    def _plan(self, state: _State) -> PackagePlan | None:
        faults = [each for each in state.judged.findings if each.severity != "info"]
        return plan_packages(faults, read_distributions(self._interpreter.folders), state.judged.facts, self._workspace)

    def _agree(self, step: Step) -> None:
        require_writable(self._file, "in the environment,")
        self._steps.append(step)
        if not self._ask([step]):
            raise DeadEndError

    def _applying(self, plan: PackagePlan, before: _State, first: _State) -> _State:
        self._agree(Step(plan.summary(read_distributions(self._interpreter.folders)), plan.size))
        self._journal.begin(plan.removed, plan.added)
        try:
            if plan.removed:
                self._with_its_installer("uninstall", *plan.removed)
            pins = [f"{name}==={version}" for name, version in plan.added.items()]
            if pins:
                self._with_its_installer("install", "--no-deps", "--only-binary=:all:", "--force-reinstall", *pins)
            after = self._state()
            if harm := after.harm_since(before, first):
                raise DeadEndError(f"after that change {harm}, so it was taken back")
        except BaseException:
            self._journal.take_back()
            raise
        self._journal.finish()
        self._steps[-1] = replace(self._steps[-1], applied=True)
        return after

    def _with_its_installer(self, verb: str, *arguments: str) -> None:
        python, workspace = self._interpreter.python, self._workspace
        workspace.progress(f"{verb.capitalize()}ing {', '.join(word for word in arguments if word[0] != '-')}")
        if python.installer != "pip":
            uv.run([verb, "--python", python.path, *arguments], workspace)
            return
        command = [python.path, "-m", "pip", verb, "--quiet", *(["--yes"] if verb == "uninstall" else []), *arguments]
        result = workspace.run(command, uv.SECONDS_TO_INSTALL, str(workspace.scratch))
        if not result.ok:
            raise UsageError(
                f"pip {result.ending}, and what was there is put back: {' '.join(first_errors(result.output))}"
            )

    def _cure_miscompiles(self, state: _State, installer: Installer) -> tuple[str, ...]:
        """Returns the ids of those that are gone."""
        lock = read_lock(self._file) if self._file.exists() else NO_LOCK
        if lock.has_packages and not installer.toolchain(lock).is_installed:
            solution = installer.find(lock)
            self._agree(Step(f"{summary(NO_LOCK, lock)}, as the lock names them", solution.size))
            installer.install(solution)
            installer.toolchain(lock).add_user(self._file)
            self._steps[-1] = replace(self._steps[-1], applied=True)
        if not state.judged.facts.can_launch:
            return ()
        before = self._tried_compilers(lock)[0]
        require_right_results(lock.install, before, self._book)
        if not (wanted := also_replacing(repairs.miscompiling(before, self._book), lock.install)):
            return ()
        solution = installer.solve(lock, [wanted], ())
        self._agree(Step(summary(lock, solution.lock), solution.size))
        installer.install(solution)
        after, workspace = self._tried_compilers(solution.lock)
        require_right_results(wanted, after, self._book)
        require_same_frameworks(wanted, state.working, self._state(workspace).working)
        cured = tuple(rule for rule in miscompiles_in(before) if rule not in miscompiles_in(after))
        write_lock(self._file, replace(solution.lock, cured=cured))
        installer.toolchain(solution.lock).add_user(self._file)
        self._steps[-1] = replace(self._steps[-1], applied=True)
        return cured

    def _tried_compilers(self, lock: Lock) -> tuple[Facts, Workspace]:
        """The facts with how Python's compilers did at the patterns under a lock, and its workspace."""
        options, workspace = under(lock, self._file, self._options, self._workspace)
        facts = probe(options, self._book, workspace)
        outcomes = try_device_patterns(self._book.with_patterns("device"), facts, workspace)
        return replace(facts, trials=tuple(each for each in outcomes if each.through != "nvcc")), workspace
