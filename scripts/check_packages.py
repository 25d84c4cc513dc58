"""Ask pip, micromamba and apt whether what the remedies install exists, and whether the tables have fallen behind.

Each client uses the index that it is set up for. apt answers for this distribution alone, without NVIDIA's repository.
"""

import argparse
import functools
import itertools
import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from gpudoctor.checks import builds, catalogue, frameworks, packages, tables, wheels
from gpudoctor.checks.dependencies import DEPENDENCIES
from gpudoctor.checks.values import fact_values
from gpudoctor.model.report import Remedy
from gpudoctor.model.rule import FactValues
from gpudoctor.probe.system import probe_system
from gpudoctor.rules.advice import remedies_from
from gpudoctor.rules.book import bundled
from gpudoctor.toolchain.versions import major, release, short

TOOLKITS = [cuda for cuda in tables.releases() if major(cuda) >= 11]
GPUS = ("6.1", "8.6")
FRAMEWORKS = ("torch", "cupy", "jax", "tensorflow", "onnxruntime")
OPTIONS_WITH_A_VALUE = ("-c", "-p")


class Wanted(NamedTuple):
    """A package that a remedy names, with its range of versions as pip writes one."""

    manager: str
    name: str
    versions: str = ""


def machines() -> Iterator[FactValues]:
    """Each toolkit with its own driver, on an old and a new GPU; once in conda, and once on this distribution."""
    system = probe_system({})
    for cuda, gpu, os_names in itertools.product(TOOLKITS, GPUS, (("conda",), system.ids)):
        if tables.toolkit_for(cuda, [int(gpu.replace(".", ""))]) == cuda:
            ceilings = {f"max_{family}": str(tables.host_ceiling(cuda, family)) for family in ("gcc", "clang")}
            single = {"nvcc": cuda, "driver_cuda": cuda, "gpu": gpu, "os_release": system.release, **ceilings}
            yield fact_values(None, {"os": os_names, **{name: (value,) for name, value in single.items()}})


def remedies(values: FactValues) -> Iterator[Remedy | None]:
    """All that can be advised on one machine."""
    for rule in bundled().rules.values():
        yield from remedies_from([*rule.remedy, *(each for said in rule.messages for each in said.remedies)], values)
    for name in DEPENDENCIES:
        yield from packages.installing("install", f"dependency={name}", values)
    for name, entry in catalogue.LIBRARIES.items():
        yield from packages.library_remedies([name], values)
        numbers = ("8", "9") if name == "cudnn" else (entry.soname(major(values["cuda"][0])) or "1",)
        yield from (
            wheels.supplying("install", f"lib{link}.so.{n}", values) for link in entry.links[:1] for n in numbers
        )
    yield from (wheels.supplying("install", f"lib{stem}.so.1", values) for stem in catalogue.OTHER_LIBRARIES)
    yield from (builds.for_this_machine(name, values, {}) for name in FRAMEWORKS)


def wanted_by(command: Sequence[str]) -> Iterator[Wanted]:
    """The packages of a command that installs some."""
    manager, verb, *words = command[1:] if command[0] == "uv" else command
    for before, word in itertools.pairwise(["", *words]) if verb == "install" else ():
        if word.startswith(("-", ".")) or before in OPTIONS_WITH_A_VALUE:
            continue
        if manager == "pip":
            yield Wanted(manager, Requirement(word).name, str(Requirement(word).specifier))
        else:
            name, versions = re.split(r"(?=[<>=])|$", word, maxsplit=1)
            # To conda, =12 means any 12.
            yield Wanted(manager, name, f"={versions.removesuffix('.*')}.*" if versions.startswith("=") else versions)


def all_wanted() -> set[Wanted]:
    """Less what comes from a repository that has to be added first."""
    advised = {remedy for values in machines() for remedy in remedies(values) if remedy}
    commands = {command for remedy in advised if " (from " not in remedy.text for command in remedy.commands}
    return {each for command in commands for each in wanted_by(command) if each.manager in INDEXES}


def ask(*command: str) -> str:
    """What a client prints."""
    return subprocess.run(command, capture_output=True, text=True).stdout


@functools.cache
def in_pip(name: str) -> list[str]:
    """The versions of a package, for any Python."""
    said = ask(sys.executable, "-m", "pip", "index", "versions", "--ignore-requires-python", name)
    return said.partition("Available versions:")[2].partition("\n")[0].replace(",", " ").split()


@functools.cache
def in_conda(name: str) -> list[str]:
    """The same in conda-forge."""
    said = json.loads(ask("micromamba", "search", "-c", "conda-forge", "--json", name) or "{}")
    return [each["version"] for each in said.get("result", {}).get("pkgs", ())]


@functools.cache
def apt_index() -> dict[str, str]:
    """Read whole, since apt takes a second to start."""
    return dict(re.findall(r"(?m)^Package: (\S+)\n(?:.+\n)*?Version: (\S+)", ask("apt-cache", "dumpavail")))


def in_apt(name: str) -> list[str]:
    """The same in this distribution."""
    return [apt_index()[name]] if name in apt_index() else []


INDEXES: dict[str, Callable[[str], list[str]]] = {"pip": in_pip, "conda": in_conda, "apt": in_apt}


def exists(wanted: Wanted) -> bool:
    """Whether the index has a version that suits."""

    def suits(version: str) -> bool:
        try:
            return not wanted.versions or Version(version) in SpecifierSet(wanted.versions)
        except InvalidVersion:
            return False

    return any(map(suits, INDEXES[wanted.manager](wanted.name)))


def companions() -> Iterator[Wanted]:
    """Those of every published torch 2."""
    for torch, name in itertools.product(in_pip("torch"), frameworks.TORCHS_COMPANIONS):
        if major(torch) == 2:
            yield from wanted_by(["pip", "install", builds.companion(name, torch.partition("+")[0])])


def main() -> int:
    """1 if a remedy names what does not exist. A table that has fallen behind gives no wrong remedy, and is a note."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="MANAGER[:NAME]", help="check only these, such as apt or pip:torch")
    parser.add_argument("--list", action="store_true", help="print the packages, and ask no index")
    arguments = parser.parse_args()

    def is_chosen(manager: str, name: str) -> bool:
        return not arguments.only or not {manager, f"{manager}:{name}"}.isdisjoint(arguments.only)

    wanted = all_wanted() | set(companions() if is_chosen("pip", "torch") and not arguments.list else ())
    chosen = sorted(each for each in wanted if is_chosen(each.manager, each.name))
    if arguments.list:
        print(*(" ".join(each).strip() for each in chosen), sep="\n")
        return 0
    missing = [each for each in chosen if not exists(each)]
    for each in missing:
        print(f"missing: {each.manager} {each.name}{each.versions}")
    for name, last in (("torch", tables.newest_torch()), ("cuda-toolkit", tables.newest_cuda())):
        if is_chosen("pip", name) and release(newest := max(in_pip(name), default="", key=release)) > release(last):
            print(f"note: {name} {short(newest)} is published, and the tables end at {last}")
    print(f"{len(chosen) - len(missing)} of {len(chosen)} exist")
    return 1 if missing or not chosen else 0


if __name__ == "__main__":
    sys.exit(main())
