"""One plan for the packages of a Python environment, from the remedies of all its findings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.requirements import InvalidRequirement, Requirement

from gpudoctor.binaries.distributions import Distribution, required_names
from gpudoctor.checks import frameworks, repairs
from gpudoctor.commands.repair.result import DeadEndError
from gpudoctor.model.facts import Facts
from gpudoctor.model.report import Finding
from gpudoctor.system import uv
from gpudoctor.system.package_sources import is_from_conda
from gpudoctor.system.workspace import Workspace

# A remedy with one of these builds a package, or puts it elsewhere. That is left to the user.
_NOT_OURS = ("--no-build-isolation", "--target")


@dataclass(slots=True)
class _Wishes:
    removed: set[str] = field(default_factory=set)
    reinstalled: set[str] = field(default_factory=set)
    requirements: list[str] = field(default_factory=list)
    # Those whose version may change.
    free: set[str] = field(default_factory=set)


@dataclass(frozen=True, slots=True)
class PackagePlan:
    """What is to go, and the version of each that is to come."""

    removed: Sequence[str]
    added: Mapping[str, str]
    size: int

    def summary(self, installed: Mapping[str, Distribution]) -> str:
        """Each change."""
        changes = [f"remove {name} {installed[name].version}" for name in self.removed]
        for name, version in self.added.items():
            before = installed[name].version if name in installed else ""
            verb = "reinstall" if before == version else "change" if before else "install"
            changes.append(f"{verb} {name} {f'from {before} to ' if verb == 'change' else ''}{version}")
        return "; ".join(changes)


def plan_packages(
    findings: Sequence[Finding], installed: Mapping[str, Distribution], facts: Facts, workspace: Workspace
) -> PackagePlan | None:
    """None if no remedy is a change of packages. May raise DeadEndError."""
    wishes = _Wishes()
    for finding in (each for each in findings if each.package):
        _note_remedy(finding, installed, wishes)
    if not (wishes.removed or wishes.reinstalled or wishes.requirements):
        return None
    added = _resolve(wishes, installed, facts, workspace) if wishes.requirements else {}
    added = {name: installed[name].version for name in wishes.reinstalled} | added
    removed = sorted((wishes.removed | _displaced(added, wishes.removed, installed)) - added.keys())
    for name in (name for name in (*removed, *added) if name in installed):
        if is_from_conda(installed[name].info):
            raise DeadEndError(f"{name} would have to change, and only conda may change it")
        if installed[name].source is not None:
            raise DeadEndError(f"{name} would have to change, and it did not come from an index")
    if not (added or removed):
        return None
    pins = [f"{name}=={version}" for name, version in added.items()]
    try:
        wheels = uv.resolve(pins, workspace, "--no-deps", "--python", facts.python.path) if pins else []
    except uv.NoSolutionError as error:
        raise DeadEndError(f"your index lacks a package that it takes ({error})") from error
    return PackagePlan(removed, added, sum(wheel.size for wheel in wheels))


def _displaced(added: Mapping[str, str], removed: set[str], installed: Mapping[str, Distribution]) -> set[str]:
    """NVIDIA's wheels of the same libraries for another CUDA, which could be loaded in place of the new ones."""
    staying = installed.keys() - added.keys() - removed
    needed = list(filter(frameworks.is_framework, staying))
    for name in needed:
        needed += staying.intersection(required_names(installed[name].requirements)).difference(needed)
    twins = [(old, new) for old in staying for new in added if new.startswith("nvidia-") and _stem(old) == _stem(new)]
    for old, new in twins:
        # Those with a release in their names have the same paths.
        if old in needed and _stem(old) not in (old, new):
            raise DeadEndError(f"{new} would overwrite {old}, which is in use; keep to one major release of CUDA")
    return {old for old, _ in twins if old not in needed}


def _stem(name: str) -> str:
    return re.sub(r"-cu[0-9]+$", "", name)


def _note_remedy(finding: Finding, installed: Mapping[str, Distribution], wishes: _Wishes) -> None:
    remedies = (each.commands for each in finding.remedies if each.commands and all("pip" in c for c in each.commands))
    for command in next(remedies, ()):
        if any(word in _NOT_OURS for word in command):
            return
        words = [word for word in command[command.index("pip") + 1 :] if not word.startswith("-")]
        verb, requirements, names = words[0], words[1:], required_names(tuple(words[1:]))
        if verb == "uninstall":
            wishes.removed.update(name for name in names if name in installed)
        elif "--force-reinstall" in command:
            wishes.reinstalled.update(names)
        elif any(word.startswith("--torch-backend") for word in command):
            # PyTorch's own indexes may be out of reach, so the release is taken whose usual build suits.
            wishes.requirements.append(f"{finding.package}!={installed[finding.package].version}")
            if finding.package == "torch" and finding.id != "no-kernel-image":
                wishes.requirements.append(f"torch<={installed['torch'].version.partition('+')[0]}")
            wishes.free.add(finding.package)
        else:
            wishes.requirements += requirements
            wishes.free.update(name for name, text in zip(names, requirements, strict=True) if "torch==" not in text)
            if finding.id == "extension-not-built" and "--upgrade" in command:
                wishes.requirements.append(f"{finding.package}>{installed[finding.package].version}")


def _resolve(
    wishes: _Wishes, installed: Mapping[str, Distribution], facts: Facts, workspace: Workspace
) -> dict[str, str]:
    """uv keeps what is installed where it can."""
    kept = {name: each for name, each in installed.items() if name not in wishes.removed}
    listed = [name for name, each in kept.items() if frameworks.is_framework(name) and each.source is None]
    is_base_changing = "torch" in wishes.free or any(name.startswith("jax") for name in wishes.free)
    free = set(listed) if is_base_changing else wishes.free
    # A plug-in and Triton are chosen by the framework that asks for them.
    followers = ("jax-cuda", "jaxlib", *(["triton", "pytorch-triton"] if "torch" in wishes.free else []))
    listed = [name for name in listed if not (is_base_changing and name.startswith(followers))]
    requirements = [
        *wishes.requirements,
        *(name if name in free else f"{name}=={kept[name].version}" for name in listed),
    ]
    constraints = [*repairs.wheel_limits(facts), *_pins_of_others(kept, listed)]
    options = ["--python", facts.python.path, "--only-binary", ":all:", *uv.constraining(constraints, workspace)]
    # What is removed and asked for again has to be fetched again.
    again = wishes.removed.intersection(required_names(tuple(wishes.requirements)))
    options += [f"--reinstall-package={name}" for name in again]
    workspace.progress("Resolving the packages")
    added = _for_the_gpu([*options, *requirements], workspace)
    # JAX would load the plug-in that it no longer asks for.
    if any(name.startswith("jax-cuda") for name in added):
        wishes.removed.update(
            name for name in installed if name.startswith("jax-cuda") and name[:10] not in "".join(added)
        )
    return added


def _for_the_gpu(arguments: Sequence[str], workspace: Workspace) -> dict[str, str]:
    """A build for the CPU suits every driver, and is no repair."""
    try:
        output = uv.run(["install", "--dry-run", *arguments], workspace, workspace.timeout * 5).output
    except uv.NoSolutionError as error:
        raise DeadEndError(f"no versions suit the machine and every package's pins ({error})") from error
    added = dict(re.findall(r"(?m)^ \+ ([\w.-]+)==(\S+)", output))
    barred = [f"{name}!={version}" for name, version in added.items() if version.endswith("+cpu")]
    return _for_the_gpu([*arguments, *barred], workspace) if barred else added


def _pins_of_others(installed: Mapping[str, Distribution], listed: Sequence[str]) -> Iterator[str]:
    """Less those that were broken before and are not about the GPU."""
    for name, package in installed.items():
        if name in listed or (frameworks.is_for_gpus(name) and package.source is None):
            continue
        for text in (each for each in package.requirements if "extra" not in each):
            try:
                wanted, (other,) = Requirement(text), required_names((text,))
            except InvalidRequirement:
                continue
            is_met = other not in installed or wanted.specifier.contains(installed[other].version, prereleases=True)
            if wanted.specifier and (is_met or frameworks.is_for_gpus(other)):
                yield f"{other}{wanted.specifier}" + (f"; {wanted.marker}" if wanted.marker else "")
