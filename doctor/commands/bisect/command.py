"""Bisecting the user's own build-and-test command, by watching it as `run` does."""

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gpudoctor.commands.bisect.subject import SANITIZER_OPTIONS, RunOnce, plan_without_flags
from gpudoctor.commands.bisect.variant import UserFlags, Variant, flags_for, host_options
from gpudoctor.intercept.calls import SeenCall, recognise
from gpudoctor.intercept.interposer import build_interposer, loading_variables
from gpudoctor.intercept.server import Answer, Process, serving
from gpudoctor.intercept.variables import run_variables
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.plan.configure import archs_in
from gpudoctor.plan.edits import Edits, edit_call, without_level
from gpudoctor.project.copy import TreeCopy
from gpudoctor.system.process import Result
from gpudoctor.system.workspace import NVCC_FLAG_VARIABLES, Workspace
from gpudoctor.toolchain import gencode
from gpudoctor.toolchain.arguments import INPUT, Flags, Option
from gpudoctor.toolchain.call import HOST_FAST_MATH, CompilerCall
from gpudoctor.toolchain.standards import Standard

_DEVICE_FAST_MATH = ("-use_fast_math", "-ftz", "-prec-div", "-prec-sqrt")
# The variant gives these flags, so that it can also leave them out.
_FLAG_VARIABLES = ("CXXFLAGS", "CUDAFLAGS", *NVCC_FLAG_VARIABLES)
# From a call and the sources that decide its variant, to the call under that variant.
Edit = Callable[[CompilerCall, Sequence[str]], CompilerCall]


class Command:
    """A `Subject`. It builds in one copy of the working folder, where only what a variant changes is made again."""

    builds_when_run = True

    def __init__(self, words: Sequence[str], workspace: Workspace) -> None:
        if not workspace.which(words[0]):
            raise UsageError(f"'{words[0]}' is not a command that can be run")
        self._workspace, self._words = workspace, words
        self.for_user, self._root = workspace, workspace.new_folder()
        self._tree = self._new_copy()
        self._is_unused = True
        self.has_device_code = any(name.endswith(".cu") for _, _, names in os.walk(self._tree.folder) for name in names)
        self.has_own_fast_math = False
        self.sources: list[str] = []
        self.own_level = "-O3"
        self._library: Path | None = None
        # The calls behind what is now in the copy, each with how it was edited. None where the copy is of no use.
        self._built: dict[tuple[str, Flags], tuple[SeenCall, list[Flags]]] | None = None
        self._can_run_again: bool | None = None
        self._failed_calls: dict[tuple[str, Flags], Result] = {}
        # Those that failed in a run that passed, as the probes of a configure script do.
        self._meant_to_fail: set[tuple[str, Flags]] = set()

    def shown_as(self, source: str) -> str:
        """Relative to the working folder, if it lies in the copy."""
        return os.path.relpath(source, self._tree.folder) if self._tree.holds(source) else source

    def _new_copy(self) -> TreeCopy:
        shutil.rmtree(self._root, ignore_errors=True)
        return TreeCopy(Path.cwd(), self._root, self._workspace.scratch, for_building=True)

    @contextlib.contextmanager
    def prepared(self, variant: Variant, user: UserFlags, facts: Facts) -> Iterator[RunOnce]:
        """The command builds as it runs."""
        self._library = self._library or build_interposer(facts, self._workspace)
        edit = _editor(variant, user, facts)
        # Other compilers need a folder that is configured for them.
        if variant.facts:
            self._built = None

        def run_once(limit: float, prefix: Sequence[str]) -> tuple[Result, Result | None]:
            stale = self._spoil_stale(edit) if self._built is not None and self._can_run_again is not False else None
            result = self._run(edit, facts, limit, prefix, afresh=stale is None)
            if stale is not None:
                # A command such as `mkdir build && ...` works only once, and another may not notice what changed.
                was_missed = not self._failed_calls and any(key not in (self._built or ()) for key in stale)
                if was_missed or (self._can_run_again is None and not result.ok):
                    was_ok, result = result.ok, self._run(edit, facts, limit, prefix, afresh=True)
                    self._can_run_again = not was_missed and was_ok == result.ok
                elif self._can_run_again is None:
                    self._can_run_again = True
            if result.ok:
                self._meant_to_fail.update(self._failed_calls)
            elif self._failed_calls:
                return list(self._failed_calls.values())[-1]._replace(refused=result.refused), None
            return Result("exited", 0, ""), result

        yield run_once
        if variant.facts:
            self._built = None

    def _spoil_stale(self, edit: Edit) -> list[tuple[str, Flags]]:
        """Make the build repeat each call that this variant edits differently, and give those calls."""
        built = self._built or {}
        stale = [key for key, (seen, edited) in built.items() if _edits_of(seen, edit) != edited]
        for key in stale:
            seen = built.pop(key)[0]
            output = seen.call.last("-o")
            if output and os.path.isfile(seen.absolute(output)) and self._tree.holds(seen.absolute(output)):
                os.unlink(seen.absolute(output))
            for source in filter(self._tree.holds, filter(os.path.exists, seen.sources)):
                os.utime(source)
        return stale

    def _run(self, edit: Edit, facts: Facts, limit: float, prefix: Sequence[str], *, afresh: bool) -> Result:
        assert self._library is not None
        if afresh:
            self._tree, self._built = self._tree if self._is_unused else self._new_copy(), {}
        workspace, tree, self._is_unused = self.for_user, self._tree, False
        self._failed_calls, folder = {}, workspace.new_folder()
        before = {name: value for name, value in workspace.environ.items() if name not in _FLAG_VARIABLES}
        before |= SANITIZER_OPTIONS
        environ = run_variables(
            plan_without_flags(facts), facts, before, loading_variables(self._library, folder, before)
        )
        environ |= {"PWD": str(tree.folder), "TORCH_EXTENSIONS_DIR": str(self._root / "torch"), "LC_MESSAGES": "C"}
        with serving(folder, lambda process: self._answer(process, edit)):
            command = [*prefix, *map(tree.in_own_words, self._words)]
            return workspace.processes.run(command, limit, environ, str(tree.folder))

    def _answer(self, process: Process, edit: Edit) -> Answer:
        assert self._library is not None
        seen = recognise(process)
        if seen is None:
            return Answer()
        if seen.is_probe or seen.call.stage in ("query", "preprocess"):
            return seen.answer(seen.call, self._library, lambda code, errors: None)
        if seen.call.optimises:
            self.own_level = seen.call.level or self.own_level
        self.has_own_fast_math |= seen.call.level == "-Ofast" or seen.call.passed_to_host.has(*HOST_FAST_MATH)

        def on_end(code: int | None, errors: str) -> None:
            key = process.directory, seen.call.command
            if code and not process.discards_errors and key not in self._meant_to_fail:
                self._failed_calls[key] = Result("exited", code, errors)
            elif code == 0 and seen.call.stage == "link":
                self._failed_calls.clear()  # the build went on
            if code == 0:
                self.sources += [source for source in seen.sources if source not in self.sources]
            # A call that failed is made again whatever the variant.
            if code == 0 and self._built is not None:
                self._built[key] = seen, _edits_of(seen, edit)

        return seen.answer(self._edited(seen, edit), self._library, on_end)

    def _edited(self, seen: SeenCall, edit: Edit) -> CompilerCall:
        """Of several sources in one call, those whose flags differ from the others' are compiled beforehand."""
        call, whole = seen.call, edit(seen.call, seen.sources)
        links = call.stage == "link"
        # With -x, an object would be read as a source.
        if (len(call.sources) < 2 and not links) or call.has("-x"):
            return whole
        rest = edit(call, ())
        apart = [name for name in call.sources if edit(call, [seen.absolute(name)]) != rest]
        if len(apart) == len(call.sources) and not links:
            return whole
        replacements: dict[str | None, Flags] = {}
        for name in apart:
            output = str(self._workspace.new_folder() / "alone.o") if links else f"{Path(name).stem}.o"
            if not self._compile_alone(name, output, edit(call, [seen.absolute(name)]), seen):
                return whole  # the build then meets the same error
            replacements[name] = (output,) if links else ()
        return rest.rewriting(lambda option: replacements.get(option.value) if option.name == INPUT else None)

    def _compile_alone(self, source: str, output: str, call: CompilerCall, seen: SeenCall) -> bool:
        flags = call.without(INPUT, "-o", "-l", "-c").flags
        environ = {name: value for name, value in seen.process.environ.items() if name != "LD_PRELOAD"}
        command = [seen.compiler, *flags, "-c", source, "-o", output]
        return self.for_user.processes.run(command, self._workspace.timeout, environ, seen.process.directory).ok


def _edits_of(seen: SeenCall, edit: Edit) -> list[Flags]:
    """All that a variant decides about a call: how each source is compiled, and how it is linked."""
    parts = [[source] for source in seen.sources]
    return [edit(seen.call, sources).command for sources in (parts if seen.call.stage == "compile" else [*parts, []])]


def _editor(variant: Variant, user: UserFlags, facts: Facts) -> Edit:
    plan = plan_without_flags(facts)
    given = Edits(
        standard=None if plan.std is None else Standard(plan.std, facts.request.gnu_dialect),
        targets=gencode.adding_archs(CompilerCall("nvcc"), archs_in(plan) if plan.archs_chosen else ()),
        host_compiler=plan.host_compiler if variant.facts or facts.host.origin == "named" else None,
    )

    def edit(own: CompilerCall, sources: Sequence[str]) -> CompilerCall:
        chosen = variant.for_sources(sources)
        call = without_level(edit_call(own, given)).rewriting(lambda o: _left_out(o, chosen, user), host_too=True)
        flags = [chosen.level or (own.level if own.optimises else None) or "-O3", "-g"] if own.sources else []
        if own.level == "-Ofast" and chosen.ndebug and flags[:1] != ["-Ofast"]:
            flags.append("-ffast-math")
        needed = [o for o in user.needed_host if o.name != "-std" or (own.family != "nvcc" and own.compiles_cxx)]
        needed = [o for o in needed if own.stage == "link" or o.name not in (INPUT, "-l")]
        host = (*needed, *host_options(*flags), *chosen.host)
        call = call.adding(flags_for(own.family, host, user.needed_device + chosen.device))
        return _with_other_compiler(call, variant.facts) if variant.facts else call

    return edit


def _left_out(option: Option, variant: Variant, user: UserFlags) -> Flags | None:
    # A warning that only one level gives must not pass for the failure.
    if option.name == "-Werror" or (option.name in _DEVICE_FAST_MATH and not variant.own_device_flags):
        return ()
    is_ndebug = option.name == "-D" and re.fullmatch(r"NDEBUG(=.*)?", option.value or "") and not user.trusts_macros
    return () if not variant.ndebug and (is_ndebug or option.name in HOST_FAST_MATH) else None


def _with_other_compiler(call: CompilerCall, facts: Facts) -> CompilerCall:
    if call.family == "nvcc":
        return replace(call, program=facts.toolkit.path, launcher=())
    cxx = facts.host.cxx or facts.host.path
    folder, name = os.path.split(cxx)
    c_driver = os.path.join(folder, name.replace("clang++", "clang").replace("g++", "gcc"))
    if "++" in os.path.basename(call.program):
        return replace(call, program=cxx, launcher=())
    return replace(call, program=c_driver, launcher=()) if os.path.exists(c_driver) else call
