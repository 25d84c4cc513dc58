"""Taking the commands out of the shell text that `make -n`, Ninja and a compilation database hold."""

import os
import re
import shlex
from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from gpudoctor.project.steps import is_compiler
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.call import LAUNCHERS

_WORD = r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`|\$\((?:[^()]|\([^()]*\))*\)|[^\s;&|()<>'"`\\])+"""
_TOKEN = re.compile(rf"(?P<redirection>[0-9]?[<>]+&?\s*{_WORD})|(?P<word>{_WORD})|(?P<end>[;&|()]+)", re.DOTALL)
_QUOTING = re.compile(r"""['"\\]""")
_EXPANDS = re.compile(r"[`$*?~]")
_BEFORE_A_COMMAND = ("if", "then", "else", "elif", "do", "while", "!", "{", "exec", "time", "nice", "env")
_NO_COMMAND = ("fi", "done", "}", "for", "case", "esac")
_OPEN, _CLOSE = ["("], [")"]
MAKES = ("make", "gmake")


class Shell:
    """Reads lines of shell text. No command is run; only words that lead to a compiler call are given to a shell."""

    def __init__(self, environ: Mapping[str, str], workspace: Workspace, *, expands: bool = True) -> None:
        self._environ, self._workspace, self._expands = environ, workspace, expands
        self._expanded: dict[tuple[str, str], list[str]] = {}

    def commands(self, line: str, directory: str) -> Iterator[tuple[list[str], str]]:
        """Each simple command of the line, and the folder in which it would run."""
        pending = deque(_simple_commands(line))
        outside_subshells: list[str] = []
        while pending:
            raw = pending.popleft()
            words = _unwrapped([_unquote(word) for word in raw])
            if raw == _OPEN:
                outside_subshells.append(directory)
            elif raw == _CLOSE:
                directory = outside_subshells.pop() if outside_subshells else directory
            elif words[:1] == ["for"] and words[2:3] == ["in"] and self._expands:
                values = raw[len(raw) - len(words) + 3 :]
                pending.extendleft(reversed(self._unrolled(words[1], values, _take_loop_body(pending), directory)))
            elif not words or words[0] in _NO_COMMAND:
                continue
            elif words[0] == "cd":
                directory = os.path.normpath(os.path.join(directory, words[-1]))
            elif os.path.basename(words[0]) in ("sh", "bash") and words[1:2] == ["-c"] and len(words) > 2:
                yield from self.commands(words[2], directory)
            elif self._expands and (is_compiler(words[0]) or os.path.basename(words[0]) in LAUNCHERS):
                own = raw[len(raw) - len(words) :]
                yield [word for text in own if text[0] != ">" for word in self._expand(text, directory)], directory
            else:
                yield words, directory

    def _unrolled(self, name: str, values: Sequence[str], body: list[list[str]], directory: str) -> list[list[str]]:
        """The body of a `for` loop, once for each value, if it builds anything."""
        if not any(is_compiler(word) or word in MAKES for command in body for word in command):
            return body
        variable = re.compile(rf"\$(?:{re.escape(name)}\b|\{{{re.escape(name)}\}})")
        expanded = (shlex.quote(value) for text in values for value in self._expand(text, directory))
        return [[value.join(variable.split(word)) for word in command] for value in expanded for command in body]

    def _expand(self, text: str, directory: str) -> list[str]:
        """Such as `pkg-config --cflags x` in backticks, $CUDA_HOME or *.cu."""
        if not _EXPANDS.search(text) or not os.path.isdir(directory):
            return [_unquote(text)]
        if (text, directory) not in self._expanded:
            script = f'exec 2>/dev/null; for word in {text}; do printf "%s\\0" "$word"; done'
            result = self._workspace.processes.run(
                ["/bin/sh", "-c", script], self._workspace.timeout, self._environ, directory
            )
            self._expanded[text, directory] = result.output.split("\0")[:-1]
        return self._expanded[text, directory]


def has_open_quote(line: str) -> bool:
    """Whether a shell would wait for more."""
    return bool(re.search("['\"]", _TOKEN.sub("", line)))


def _simple_commands(line: str) -> Iterator[list[str]]:
    words: list[str] = []
    written: list[str] = []
    for token in _TOKEN.finditer(line):
        if (token["word"] or "").startswith("#"):
            break
        if token["word"]:
            words.append(token["word"])
        elif token["end"]:
            yield words + written
            yield from ([mark] for mark in token["end"] if mark in "()")
            words, written = [], []
        elif ">" in token["redirection"] and "&" not in token["redirection"]:
            written += [">", ">" + token["redirection"].rpartition(">")[2].strip()]
    yield words + written


def _take_loop_body(pending: deque[list[str]]) -> list[list[str]]:
    body, depth = [], 0
    while pending:
        command = pending.popleft()
        depth += (command[:1] == ["do"]) - (command[:1] == ["done"])
        if command[:1] == ["done"] and depth == 0:
            break
        body.append(command)
    return body


def _unquote(word: str) -> str:
    if word.startswith(">") and len(word) > 1:
        word = word[1:]
    if not _QUOTING.search(word):
        return word
    try:
        return "".join(shlex.split(word))
    except ValueError:
        return word


def _unwrapped(words: list[str]) -> list[str]:
    """Less what only prepares for the command: keywords, variables, libtool, `cmake -E env` and Meson's runner."""
    while words:
        program = os.path.basename(words[0])
        if program in _BEFORE_A_COMMAND or re.match(r"\w+=", words[0]):
            words = words[1:]
        elif program == "cmake" and words[1:3] == ["-E", "env"]:
            words = words[3:]
        elif "--internal" in words[:3] and "--" in words:
            words = words[words.index("--") + 1 :]
        elif any(word.startswith("--mode=") for word in words[:6]) and any(map(is_compiler, words)):
            words = words[next(at for at, word in enumerate(words) if is_compiler(word)) :]
        else:
            break
    return words
