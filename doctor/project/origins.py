"""Where a project may have set a wrong value, and the ways of building it that might set another."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gpudoctor.checks.settings import Change
from gpudoctor.intercept.folders import cmake_cache
from gpudoctor.project.build import Build
from gpudoctor.project.build_files import Statement, statements
from gpudoctor.project.learn import ProjectCalls
from gpudoctor.project.make import naming
from gpudoctor.project.steps import Steps
from gpudoctor.project.tools import BuildTools
from gpudoctor.system.workspace import Workspace

_MOST_LINES_EDITED = 40
_IN_MAKES_DATABASE = r"(?m)^# makefile \(from '(.*)', line ([0-9]+)\)\n([\w.-]+) :?= (.*)$"
_FROM_THE_ENVIRONMENT = (
    r"""(?:environ(?:\.get)?[(\[]|getenv\(|env::var(?:_os)?\()\s*["'](\w+)|\$ENV\{(\w+)|\$\{(\w+):?[-=]"""
)
# Where a variable is given a default, or is asked whether it has been given.
_FROM_THE_USER = (
    r"""(?is)\b(?:DEFINED|NOT|ifn?def|origin)\s+(?:DEFINED\s+)?(\w+)|(\w+)\s*\?=|set\s*\(\s*(\w+)\s.*\bCACHE\b"""
    r"|option\s*\(\s*'(\w+)"
)


class Origin(NamedTuple):
    """A place where a setting may come from. One that is no file's has only words."""

    words: str
    file: str = ""
    line: int = 0
    variable: str = ""


class Alternative(NamedTuple):
    """A build that may not have the wrong value."""

    build: Build
    origin: Origin | None
    # What the user does, such as "set SM".
    how: str


class Origins:
    """Searches one build for one setting."""

    def __init__(self, change: Change, build: Build, learnt: ProjectCalls, workspace: Workspace) -> None:
        self._change, self._build, self._learnt, self._workspace = change, build, learnt, workspace
        home = cmake_cache(learnt.folder).get("CMAKE_HOME_DIRECTORY") if build.located.configured else None
        self._folder = Path(home or learnt.folder)
        self._statements = list(statements(self._folder))
        keys = sorted(change.replacements, key=len, reverse=True)
        self._old = (
            "|".join(rf"(?<![\w.+])(?<!-march=)(?<!-mtune=){re.escape(key)}(?![\w.+])" for key in keys) or "(?!)"
        )
        self._old = self._old.replace(r"(?<![\w.+])(?<!-march=)(?<!-mtune=)/", r"(?:(?<=-[IL])|(?<![\w.+]))/")
        self._holding = [
            each for each in self._statements if self._is_users(each) and self._found(each.text, each.text)
        ]

    @property
    def likeliest(self) -> Origin | None:
        """With nothing tried."""
        leading = (each for each in self._statements if re.search(self._change.leads, each.text))
        return next(map(self._origin, [*self._holding, *leading]), None)

    def overrides(self) -> Iterator[Alternative]:
        """The ways that change no file, the likeliest first."""
        build, change = self._build, self._change
        for at, word in enumerate(build.arguments):
            if (new := self._rewritten(word, word)) != word:
                arguments = (*build.arguments[:at], new, *build.arguments[at + 1 :])
                yield Alternative(replace(build, arguments=arguments), Origin(f"the argument {word}"), "change it")
        for name, value in self._learnt.environ.items():
            is_search_path = name.endswith("PATH") and name != "CUDA_PATH"
            if not is_search_path and (new := self._rewritten(value, name)) != value:
                yield self._setting(name, new, Origin(f"{name} in the environment"), in_environment=True)
        values = self._make_variables() if build.is_made_by_make else self._defaults()
        for name, (value, origin) in sorted(values.items(), key=lambda item: len(item[1][0])):
            if (new := self._rewritten(value, f"{name} {value}")) != value:
                yield self._setting(name, new, origin)
                if value in change.replacements and not value[0].isdigit():
                    yield from (self._setting(name, other, origin) for other in change.values)
        leading = dict.fromkeys(self._names_by(change.leads))
        read = {name: False for name in self._names_by(_FROM_THE_USER) if build.takes_overrides}
        read |= dict.fromkeys(self._names_by(_FROM_THE_ENVIRONMENT), True)
        names = [*leading, *(name for name in read if re.search(change.context, name) and name not in leading)]
        for at, value in enumerate(change.values):
            for name in (name for name in names if name not in change.known_variables):
                yield self._setting(name, value, self._origin_of(name), in_environment=read.get(name, False))
            if not at:
                yield from self._known_variables()

    def edits(self) -> Iterator[Alternative]:
        """The ways that change its files: the first that has the value, and then all."""
        scripts: dict[str, dict[int, list[str]]] = {}
        for statement in self._holding:
            for number, line in enumerate(statement.text.split("\n"), statement.line):
                if found := self._found(line, statement.text):
                    scripts.setdefault(os.path.relpath(statement.file, self._folder), {})[number] = found
        commands = [
            ("sed", "-i", self._sed_script(lines), os.path.join(".", file) if file[0] == "-" else file)
            for file, lines in scripts.items()
        ]
        counts = [len(lines) for lines in scripts.values()]
        for count in sorted({1, len(commands)}) if commands else ():
            if sum(counts[:count]) <= _MOST_LINES_EDITED:
                edited = replace(self._build, edits=(*self._build.edits, *commands[:count]))
                files = ", ".join(command[-1] for command in commands[:count])
                yield Alternative(edited, self._origin(self._holding[0]), f"edit {files}")

    def _known_variables(self) -> Iterator[Alternative]:
        system = self._build.located.system
        for name, value in self._change.known_variables.items():
            if name.startswith("CMAKE_") and system in ("cmake", "scikit-build-core"):
                yield self._setting(name, value, None)
            elif name.startswith("TORCH_") and any("torch" in each.text.lower() for each in self._statements):
                yield self._setting(name, value, None, in_environment=True)

    def _setting(self, name: str, value: str, origin: Origin | None, *, in_environment: bool = False) -> Alternative:
        build = self._build
        if in_environment or not build.takes_overrides:
            return Alternative(replace(build, environ={**build.environ, name: value}), origin, f"set {name}")
        return Alternative(replace(build, overrides={**build.overrides, name: value}), origin, f"set {name}")

    def _make_variables(self) -> dict[str, tuple[str, Origin]]:
        """With all that has been added to them, since an override replaces that too."""
        build, environ = self._build, self._learnt.environ
        is_plain = build.located.system == "make"
        arguments = [*naming(build.located.file), *build.all_arguments] if is_plain else build.override_arguments
        tools = BuildTools(environ, self._workspace, Steps(environ))
        database = tools.listing(["make", "-npk", *arguments], self._folder)[1]
        found = {name: (value, self._origin_of(name)) for name, value in build.overrides.items()}
        for file, line, name, value in re.findall(_IN_MAKES_DATABASE, database):
            origin = self._origin_of(name) or Origin(f"{name}, at {file}:{line}", file, int(line), name)
            found.setdefault(name, (value, origin))
        return {name: (value, origin or Origin(name)) for name, (value, origin) in found.items()}

    def _defaults(self) -> dict[str, tuple[str, Origin]]:
        """The variables of CMake and Meson that a user can set."""
        settable, found = set(self._names_by(_FROM_THE_USER)), {}
        for statement in self._holding if self._build.takes_overrides else ():
            name = statement.variable
            given = re.search(rf"(?is)set\s*\(\s*{name}\s(.*?)(?:\sCACHE\s.*)?\)|value\s*:\s*'(.*?)'", statement.text)
            if name in settable and name not in found and given and "$" not in (value := given[1] or given[2] or ""):
                items = re.findall(r'"([^"]*)"|(\S+)', value)
                value = self._build.overrides.get(name) or ";".join(quoted or bare for quoted, bare in items)
                found[name] = value, self._origin(statement)
        return found

    def _names_by(self, pattern: str) -> Iterator[str]:
        matches = (match for statement in self._statements for match in re.finditer(pattern, statement.text))
        return (match[match.lastindex] for match in matches if match.lastindex)

    def _is_users(self, statement: Statement) -> bool:
        """Not a file that configuring has written."""
        own = self._build.located.folder / os.path.relpath(statement.file, self._folder)
        is_generated = own.name == "configure" and own.with_suffix(".ac").exists() and self._build.located.file != own
        return (self._build.located.configured or own.exists()) and not is_generated

    def _found(self, text: str, context: str) -> list[str]:
        is_about_it = re.search(self._change.context, context)
        found = dict.fromkeys(re.findall(self._old, text))
        return [old for old in found if is_about_it or not re.fullmatch(r"[0-9.]+[af]?|[A-Za-z]+", old)]

    def _rewritten(self, value: str, context: str) -> str:
        """A list has each new item once."""
        found, replacements = self._found(value, context), self._change.replacements
        new = re.sub(self._old, lambda old: replacements[old[0]] if old[0] in found else old[0], value)
        if new == value or self._build.located.system == "command":
            return new
        old_items, seen = re.findall(r"(?:-gencode\s+|--generate-code\s+)?[^\s;]+", value), set()

        def once(item: re.Match[str]) -> str:
            is_repeated = item[1] in seen and old_items.count(item[1]) < 2
            seen.add(item[1])
            return "" if is_repeated else item[0]

        head, given, new = new.partition("=") if re.match(r"(-D)?[\w:]+=", new) else ("", "", new)
        return head + given + re.sub(r"[\s;]*((?:-gencode\s+|--generate-code\s+)?[^\s;]+)", once, new)

    def _sed_script(self, lines: Mapping[int, Sequence[str]]) -> str:
        """One substitution for each value, over the lines that have it."""
        numbers: dict[str, list[int]] = {}
        for number, found in lines.items():
            for old in found:
                numbers.setdefault(old, []).append(number)
        parts = []
        for old, places in sorted(numbers.items(), key=lambda item: -len(item[0])):
            start, end = (r"\b" if re.match(r"\w", letter) else "" for letter in (old[0], old[-1]))
            pattern = start + re.sub(r"[][\\.*^$|]", r"\\\g<0>", old) + end
            new = re.sub(r"[\\&|]", r"\\\g<0>", self._change.replacements[old])
            parts += [f"{number}s|{pattern}|{new}|g" for number in places]
        return ";".join(parts)

    def _origin(self, statement: Statement) -> Origin:
        lines = statement.text.split("\n")
        line = statement.line + next((at for at, text in enumerate(lines) if self._found(text, statement.text)), 0)
        file, name = (
            os.path.relpath(
                statement.file, self._build.located.folder if self._build.located.configured else self._folder
            ),
            statement.variable,
        )
        return Origin(f"{name}, at {file}:{line}" if name else f"{file}:{line}", file, line, name)

    def _origin_of(self, name: str) -> Origin | None:
        own = [each for each in (*self._holding, *self._statements) if self._is_users(each) and name in each.text]
        setting = [each for each in own if each.variable == name] or own
        origin = self._origin(setting[0]) if setting else None
        return origin and origin._replace(words=f"{name}, at {origin.file}:{origin.line}", variable=name)
