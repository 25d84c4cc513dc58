"""From a rule's advice to remedies, whose commands suit the system and the Python in question."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

from gpudoctor.checks import builds, packages, windows
from gpudoctor.checks.catalogue import LIBRARIES
from gpudoctor.checks.values import one
from gpudoctor.model.facts import Library
from gpudoctor.model.report import Remedy
from gpudoctor.model.rule import Advice, FactValues, RemedyTemplate
from gpudoctor.rules.conditions import fill, holds

# What only a shell understands, outside quotation marks.
_SHELL_SYNTAX = re.compile(r"[$`|;<>~(&]|^\s*\w+=")


def remedies_from(advice: Iterable[Advice], values: FactValues) -> list[Remedy]:
    """Less those that are known not to fit."""
    remedies: list[Remedy] = []
    for each in advice:
        remedies += _filled(each, values) if isinstance(each, RemedyTemplate) else [Remedy.of(each)]
    kept = dict.fromkeys(builds.keeping_sources(remedy, values) for remedy in remedies)
    finished = [
        _for_python(remedy, one(values, "python"), one(values, "python_installer")) for remedy in _as_one_install(kept)
    ]
    return list(map(windows.in_its_terms, finished)) if "windows" in values.get("os", ()) else finished


def library_remedies(ids: Sequence[str], values: FactValues, found: Mapping[str, Library]) -> Iterator[Remedy]:
    """For a copy that is here, the way to reach it; and for the others, how to install them."""
    reachable = [name for name in ids if name in found and found[name].verified]
    if reachable:
        places = (f"{LIBRARIES[n].title} from {os.path.dirname(found[n].file) or found[n].include}" for n in reachable)
        how = f"--fix --requires {','.join(reachable)} applies it, to `run` and `env` too"
        yield Remedy(f"use {', '.join(places)}: {how}", verified=True)
    yield from packages.library_remedies([name for name in ids if name not in reachable], values)


def _filled(template: RemedyTemplate, values: FactValues) -> list[Remedy]:
    known = {key: wanted for key, wanted in template.when.items() if values.get(key)}
    words = fill(template.text, values)
    if not words or not holds(known, values):
        return []
    if wanted := fill(template.installs, values):
        return packages.installing(words, wanted, values)
    os_names = values.get("os", ())
    manager = packages.manager_of(os_names)
    lines = [template.conda * ("conda" in os_names), getattr(template, manager, ""), template.pip, template.command]
    if template.apt and not os_names and not any(lines):
        return [Remedy(f"{words}; {packages.ASK_THE_MACHINE}")]
    lines = lines if any(lines) or "windows" in os_names else [template.conda]
    return [_running(words, line) for each in lines if (line := fill(each, values))] or [Remedy(words)]


def _running(words: str, line: str) -> Remedy:
    """A config may give any line of shell, which is then shown as it was written."""
    unquoted = re.sub(r"""'[^']*'|"[^"$`]*\"""", "q", line)
    if re.search("['\"\\\\*]", unquoted) or any(_SHELL_SYNTAX.search(part) for part in unquoted.split(" && ")):
        return Remedy(f"{words}: `{line}`", commands=(("sh", "-c", line),))
    commands: list[list[str]] = [[]]
    for word in shlex.split(line):
        if word == "&&":
            commands.append([])
        else:
            commands[-1].append(word)
    return Remedy.running(words, *filter(None, commands))


def _as_one_install(remedies: Iterable[Remedy]) -> list[Remedy]:
    """A fault with several reasons needs all that each lacks, so installs that differ only in that become one."""
    merged: dict[Remedy, Remedy] = {}
    for remedy in remedies:
        command = remedy.commands[0] if len(remedy.commands) == 1 else ()
        verb = next((verb for verb in packages.INSTALL.values() if command[: len(verb)] == verb), None)
        key = remedy.with_commands([verb]) if verb else remedy
        if first := merged.get(key):
            remedy = first.with_commands([[*first.commands[0], *(w for w in command if w not in first.commands[0])]])
        merged[key] = remedy
    return list(merged.values())


def _for_python(remedy: Remedy, python: str, installer: str) -> Remedy:
    """The pip on PATH may be another environment's."""

    def aimed(command: Sequence[str]) -> Sequence[str]:
        if (at := builds.pip_in(command)) is None:
            return command
        if command[0] == "uv":
            return [*command[: at + 2], f"--python={python}", *command[at + 2 :]]
        if installer == "uv":
            return [*command[:at], "uv", *command[at : at + 2], f"--python={python}", *command[at + 2 :]]
        if installer == "none":
            return [*command[: at + 1], f"--python={python}", *command[at + 1 :]]
        return [*command[:at], python, "-m", *command[at:]]

    return remedy.with_commands([aimed(command) for command in remedy.commands]) if python else remedy
