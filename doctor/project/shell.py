"""Taking the commands out of the shell text that `make -n`, Ninja and a compilation database hold."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpudoctor.model.errors import UsageError
from gpudoctor.project import script
from gpudoctor.project.search_variables import SEARCH_VARIABLES
from gpudoctor.project.steps import Command, is_compiler
from gpudoctor.project.tools import BuildTools
from gpudoctor.system.process import Result
from gpudoctor.toolchain.call import LAUNCHERS

MAKES = ("make", "gmake")
_EXPANDS = re.compile(r"[`$*?~]")
_ASSIGNMENT = re.compile(r"(\w+)=")
_BEFORE_A_COMMAND = ("exec", "time", "nice", "ionice", "nohup", "stdbuf", "timeout", "env", "export")
# They only look, so they can be asked which way a recipe will go.
_QUESTIONS = (["["], ["[["], ["test"], ["true"], ["false"], ["which"], ["type"], ["command", "-v"], ["pkg-config"])
# Whether a command succeeds, or a branch is taken. None if only building would show.
_Maybe = bool | None


@dataclass(slots=True)
class _State:
    directory: str
    # The assignments so far, as shell text. They are run only when a word that matters needs them.
    assignments: str = ""
    exported: frozenset[str] = frozenset()


class Shell:
    """Reads lines of shell text. It runs only tests, and the expansions that may lead to a compiler call."""

    def __init__(self, tools: BuildTools, *, expands: bool = True) -> None:
        self._environ, self._workspace, self._made = tools.environ, tools.workspace, tools.steps.made
        self._expands = expands
        self._answers: dict[tuple[str, str], Result] = {}
        self._found: list[Command] = []

    def commands(self, line: str, directory: str, *, is_required: bool = True) -> list[Command]:
        """Each command of the line that may run."""
        self._found = []
        try:
            self._follow(script.parse(line), _State(directory), is_required)
        except RecursionError:
            raise UsageError(f"a command in {directory} is nested too deeply") from None
        return self._found

    def _follow(self, node: script.Node, state: _State, required: bool) -> _Maybe:
        succeeds: _Maybe = True
        match node:
            case script.Simple():
                succeeds = self._simple(node, state, required)
            case script.Chain(links):
                succeeds = self._chain(links, state, required)
            case script.Block(parts, is_subshell):
                state = replace(state) if is_subshell else state
                for part in parts:
                    succeeds = self._follow(part, state, required)
            case script.Not(negated):
                succeeds = _negation(self._follow(negated, state, False))
            case script.Branch(condition, then, otherwise):
                holds = self._follow(condition, state, False) if condition else None
                for branch, is_taken in ((then, holds), (otherwise, _negation(holds))):
                    if is_taken is not False:
                        self._follow(branch, state, required and bool(is_taken))
            case script.Loop(name, values, body):
                for value in self._expanded(values, state):
                    state.assignments += f"{name}={shlex.quote(value)};"
                    self._follow(body, state, required)
        return succeeds

    def _chain(self, links: Sequence[tuple[str, script.Node]], state: _State, required: bool) -> _Maybe:
        succeeds: _Maybe = True
        rescues = (at for at, (operator, node) in enumerate(links) if operator == "||" and not _gives_up(node))
        last_rescue = max(rescues, default=0)
        for at, (operator, node) in enumerate(links):
            runs = _negation(succeeds) if operator == "||" else succeeds
            if runs is not False:
                outcome = self._follow(node, state, required and bool(runs) and at >= last_rescue)
                # Whether it runs or not, the chain may come to the same.
                succeeds = outcome if runs or outcome == (operator == "||") else None
        return succeeds

    def _simple(self, node: script.Simple, state: _State, required: bool) -> _Maybe:
        raw = _unwrapped(node.words)
        assigned = [word for word in node.words[: len(node.words) - len(raw)] if _ASSIGNMENT.match(word)]
        names = {word.partition("=")[0] for word in assigned}
        assignments = f"{state.assignments}cd {shlex.quote(state.directory)};{' '.join(assigned)}\n"
        if not raw:
            state.assignments = assignments if assigned else state.assignments
            state.exported |= names
            return True
        words = [script.unquote(word) for word in raw]
        if raw[0].lstrip('"').startswith("$"):
            words = self._expanded(raw[:1], state) + words[1:] or ["true"]
        program = os.path.basename(words[0])
        if self._expands and any(words[: len(question)] == question for question in _QUESTIONS):
            # A file may be there by the time that the build asks.
            is_early = not self._made.isdisjoint(map(os.path.basename, words[1:]))
            return (required or None) if is_early else self._answer(" ".join(raw), state)
        if program == "cd":
            state.directory = os.path.normpath(os.path.join(state.directory, *self._expanded(raw[-1:], state)))
            return True
        if program in ("sh", "bash") and words[1:2] == ["-c"] and len(words) > 2:
            return self._follow(script.parse(words[2]), replace(state), required)
        variables: dict[str, str] = {}
        if is_compiler(program) or program in (*LAUNCHERS, *MAKES):
            words = self._expanded(raw, state) or words
            own = sorted((state.exported | names) & set(SEARCH_VARIABLES))
            values = (
                self._expanded([f'"${name}"' for name in own], replace(state, assignments=assignments)) if own else []
            )
            variables = dict(zip(own, values, strict=False))
        written = [script.unquote(word) for word in node.written]
        self._found.append(Command(words, state.directory, written, required, {**self._environ, **variables}))
        # The build goes on only if a required command succeeds.
        return required or None

    def _answer(self, question: str, state: _State) -> _Maybe:
        if not os.path.isdir(state.directory) or "$?" in question:
            return None
        return {0: True, 1: False}.get(self._run(question, state).code)

    def _expanded(self, words: Sequence[str], state: _State) -> list[str]:
        """Such as `pkg-config --cflags x` in backticks, $CUDA_HOME or *.cu."""
        expanded = []
        for word in words:
            if self._expands and _EXPANDS.search(word) and os.path.isdir(state.directory):
                listing = self._run(f'for word in {word}; do printf "%s\\0" "$word"; done', state)
                expanded += listing.output.split("\0")[:-1]
            else:
                expanded.append(script.unquote(word))
        return expanded

    def _run(self, text: str, state: _State) -> Result:
        if "$" in text and state.assignments:
            text = f"{state.assignments}cd {shlex.quote(state.directory)};{text}"
        if (key := (text, state.directory)) not in self._answers:
            command = ["/bin/sh", "-c", f"exec 2>/dev/null;{text}"]
            self._answers[key] = self._workspace.processes.run(
                command, self._workspace.timeout, self._environ, state.directory
            )
        return self._answers[key]


def _negation(value: _Maybe) -> _Maybe:
    return None if value is None else not value


def _gives_up(node: script.Node) -> bool:
    """Such as the `exit 1` of `make || exit 1`, or `{ echo failed; false; }`."""
    match node:
        case script.Simple(words):
            return words[:1] in (["exit"], ["false"]) and words[1:] != ["0"]
        case script.Block([*_, last]) | script.Chain([*_, (_, last)]):
            return _gives_up(last)
    return False


def _unwrapped(words: list[str]) -> list[str]:
    """Less what only prepares for the command: variables, libtool, `cmake -E env` and Meson's runner."""
    while words:
        plain = [script.unquote(word) for word in words[:6]]
        program = os.path.basename(plain[0])
        if _ASSIGNMENT.match(plain[0]):
            words = words[1:]
        elif program in _BEFORE_A_COMMAND:
            words = _after_options(words[1:])
        elif program == "cmake" and plain[1:3] == ["-E", "env"]:
            words = words[3:]
        elif "--internal" in plain[:3] and "--" in words:
            words = words[words.index("--") + 1 :]
        elif any(word.startswith("--mode=") for word in plain) and any(map(is_compiler, words[1:])):
            words = words[next(at for at, word in enumerate(words) if at and is_compiler(word)) :]
        else:
            break
    return words


def _after_options(words: list[str]) -> list[str]:
    """Less such as the `-n 10` of nice, the `5m` of timeout and the `-u NAME` of env, but not a change of folder."""
    while words and re.fullmatch(r"-(?!C|-chdir).*|[0-9.]+[smhd]?", words[0]):
        words = words[2 if words[0] == "-u" else 1 :]
    return words
