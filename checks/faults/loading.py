"""The faults in what the loader would make of a subject's binaries."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpudoctor.checks import builds, catalogue, frameworks, tables, wheels
from gpudoctor.checks.faults.executable_stack import stack_faults
from gpudoctor.checks.faults.integrity import reinstalling
from gpudoctor.checks.faults.load_errors import UNKNOWN_SYMBOL
from gpudoctor.checks.faults.loader_names import (
    DRIVER_MISSING,
    TORCH_MISMATCH,
    has_cxx11_string,
    rule_for_library,
    rule_for_symbol,
    rule_for_version,
)
from gpudoctor.checks.faults.names import DEPENDENCY_MISSING
from gpudoctor.checks.values import capabilities, fact_values
from gpudoctor.model.binaries import Binary, Environment, Load, Missing, Subject, Unmet
from gpudoctor.model.facts import Facts
from gpudoctor.model.report import Remedy, Severity
from gpudoctor.model.rule import Advice, Fault, RuleMatch
from gpudoctor.toolchain.versions import major, numbers, release

_FIRST_GLIBC_WITH_RELR = "2.36"
_TITLES = {
    DRIVER_MISSING: "{} needs the driver's library, and there is none here",
    TORCH_MISMATCH: "{} was built for another torch",
    "cxx11-abi-mismatch": "{} and torch use different C++ string ABIs",
    "cuda-library-version-mismatch": "{} gets a CUDA library of another version than it needs",
    "nvjitlink-too-old": "{} gets an older libnvJitLink than its CUDA libraries need",
    "driver-too-old": "{} calls a function that this driver lacks",
    "executable-stack": "{} needs an executable stack, which glibc gives to no library that is opened late",
    "glibc-too-old": "{} needs a newer glibc",
    "libstdcxx-too-old": "{} needs a newer libstdc++",
    UNKNOWN_SYMBOL: "{} needs a symbol that neither Python nor its libraries have",
}
_NOT_FOUND = "{} needs a library that the loader will not find"


class LoadJudge:
    """The judge of one subject."""

    def __init__(self, subject: Subject, facts: Facts, around: Environment) -> None:
        self._subject, self._facts, self._around = subject, facts, around
        self._values = fact_values(facts)

    def faults(self) -> Iterator[Fault]:
        """All that would go wrong, a rule as often as it has a reason."""
        # Its binaries are another package's, which is a fault of the environment.
        if any(loss.package == self._subject.name and loss.overwritten_by for loss in self._around.losses):
            return
        by_load = [(load, list(self._of_load(load))) for load in self._subject.loads]
        working = [load.root for load, faults in by_load if all(m.severity != "error" for _, m in faults)]
        for load, faults in by_load:
            # A package that has a file for each release of CUDA or ffmpeg picks the one that loads.
            is_in_package = self._subject.site or "-packages/" in load.root.path
            has_twin = any(frameworks.are_twins(each.path, load.root.path) for each in working if each is not load.root)
            if is_in_package and has_twin and all(rule != UNKNOWN_SYMBOL for rule, _ in faults):
                continue
            if self._is_for_another_torch(load.root):
                continue
            for rule, match in faults:
                severity, title = self._severity(rule, match, load, working), self._title(rule, match)
                if severity == "info" and match.severity == "error":
                    title = (
                        f"{self._subject.title} has a part that will not load, and may not need it: {load.root.name}"
                    )
                yield rule, replace(match, severity=severity, title=title)
        # The libraries of a binary for another processor are not looked for, but what it asks of the system is known.
        for rule, match in self._of_assumed_system(self._subject.binaries if self._subject.foreign else ()):
            yield rule, replace(match, title=self._title(rule, match))
        for rule, match in map(_of_outdated, self._subject.outdated):
            yield rule, replace(match, title=self._title(rule, match))
        for missing in self._subject.unopened if self._facts.gpus else ():
            evidence = f"it opens {missing.name} when it first uses the GPU"
            title = f"{self._subject.title} will not find a library that it needs for the GPU"
            yield "cuda-library-missing", RuleMatch((evidence,), "warning", title, remedies=self._to_supply(missing))
        if self._subject.lacks and self._facts.gpus:
            title = f"{self._subject.title} has no library for torch's CUDA"
            remedy = Remedy.running("upgrade it", ["pip", "install", "--upgrade", self._subject.name])
            evidence = f"it opens {self._subject.lacks}, which it does not have"
            yield "extension-not-built", RuleMatch((evidence,), "error", title, remedies=(remedy,))

    def _title(self, rule: str, match: RuleMatch) -> str:
        return match.title or _TITLES.get(rule, _NOT_FOUND).format(self._subject.title)

    def _is_for_another_torch(self, binary: Binary) -> bool:
        """One of a package's files for each release of torch, which it picks by name, or does without."""
        named, torch = re.search(r"torch_?([12])[._]?([0-9]{1,2})(?![0-9])", binary.name), self._around.torch
        has_twins = sum(frameworks.are_twins(other.path, binary.path) for other in self._subject.binaries) > 1
        return bool(named and torch and has_twins and (int(named[1]), int(named[2])) != release(torch.version))

    def _severity(self, rule: str, match: RuleMatch, load: Load, working: Sequence[Binary]) -> Severity | None:
        """A package's plug-in may fail without harm to the rest."""
        subject = self._subject
        if match.severity != "error" or not subject.site or not working:
            return match.severity
        # A module that links no torch, in a package that asks for none, is a bridge for those who have one.
        asks_for_torch = any(re.match(r"torch(?![\w.-])(?!.*extra ==)", text) for text in subject.requirements)
        is_bridge = (
            rule == TORCH_MISMATCH
            and not asks_for_torch
            and not any(frameworks.needs_torch(binary.needed) for binary in load.loaded)
        )
        if rule == DEPENDENCY_MISSING or (is_bridge and subject.name != "torch"):
            return "info"
        is_plug_in = rule in ("cuda-library-missing", "cudart-missing", "nvrtc-missing")
        if not is_plug_in or frameworks.needs_torch(load.root.needed) or subject.name == "torch":
            return "error"
        if rule == "nvrtc-missing" and subject.name.startswith("cupy") and self._facts.gpus:
            return "error"
        has_kernels = any(binary.gpu_code.sources for binary in working)
        return "error" if self._facts.gpus and load.root.gpu_code.sources and not has_kernels else "warning"

    def _of_load(self, load: Load) -> Iterator[Fault]:
        stems = (catalogue.stem_of_file(each.name) for each in load.missing)
        if self._subject.site and any(frameworks.is_optional(self._subject.name, stem) for stem in stems):
            return
        yield from filter(None, map(self._of_missing, load.missing))
        # What a missing library would have defined cannot be known.
        is_whole = not load.missing and not load.is_after_failure
        # torch has parts of a newer libstdc++ in it, which an extension for that torch may rely on.
        lacks_torchs = any(frameworks.is_torch_symbol(unmet.name) for unmet in load.unmet)
        for unmet in load.unmet:
            if unmet.kind == "version":
                yield from self._of_version(unmet)
            elif is_whole and not (lacks_torchs and rule_for_symbol(unmet.name) == "libstdcxx-too-old"):
                yield from self._of_symbol(unmet, load)
        yield from self._of_assumed_system([b for b in load.loaded if b is load.root or b in self._subject.binaries])
        yield from self._of_mixed_majors(load)
        yield from stack_faults(load, self._subject, self._facts)
        yield from map(_of_outdated, load.outdated)

    def _of_missing(self, missing: Missing) -> Fault | None:
        rule, subject, facts = rule_for_library(missing.name), self._subject, self._facts
        evidence = [f"{missing.needed_by} needs {missing.name}"]
        if rule == DRIVER_MISSING:
            if facts.assumed.keys() & {"gpu", "driver"} or (subject.site and not facts.gpus):
                return None
            return rule, RuleMatch(tuple(evidence), "warning")
        if rule == TORCH_MISMATCH:
            return self._of_missing_torch(evidence[0])
        # pip would install it along with the wheel, or with the torch that the wheel is for.
        if subject.kind == "wheel" and rule != DEPENDENCY_MISSING and self._comes_with_requirements():
            return None
        if missing.elsewhere:
            evidence.append(f"there is one where the loader does not look: {missing.elsewhere}")
        torch = self._around.torch
        if torch and subject.name in frameworks.TORCHS_COMPANIONS and rule != DEPENDENCY_MISSING:
            return rule, RuleMatch(tuple(evidence), "error", remedies=self._for_torch())
        remedies = self._to_supply(missing)
        return rule, RuleMatch(tuple(evidence), "error", values={"missing": missing.name}, remedies=remedies)

    def _comes_with_requirements(self) -> bool:
        subject = self._subject
        lacks_torch = not self._around.torch and any(frameworks.needs_torch(b.needed) for b in subject.binaries)
        return lacks_torch or any(text.startswith(("nvidia", "cuda-toolkit")) for text in subject.requirements)

    def _of_missing_torch(self, evidence: str) -> Fault | None:
        torch, subject = self._around.torch, self._subject
        if torch is None:
            remedy = builds.for_this_machine("torch", self._values, {}) or "install torch"
            return (
                None
                if subject.kind == "wheel"
                else (DEPENDENCY_MISSING, RuleMatch((evidence,), "error", remedies=(remedy,)))
            )
        if not torch.is_cpu_only:
            return TORCH_MISMATCH, RuleMatch((evidence, f"{torch.title} has none"), "error", remedies=self._for_torch())
        with_cuda = builds.for_this_machine("torch", self._values, self._around.installed)
        remedies = (*filter(None, [with_cuda]), *self._for_torch())
        return TORCH_MISMATCH, RuleMatch((evidence, f"{torch.title} is for the CPU only"), "error", remedies=remedies)

    def _of_version(self, unmet: Unmet) -> Iterator[Fault]:
        rule = rule_for_version(unmet.name, os.path.basename(unmet.provider))
        if {"glibc-too-old": "glibc", "libstdcxx-too-old": "gcc"}.get(rule) not in self._facts.assumed:
            yield rule, self._shortfall(unmet, f"{unmet.needed_by} needs {unmet.name}, which {unmet.provider} lacks")

    def _of_symbol(self, unmet: Unmet, load: Load) -> Iterator[Fault]:
        symbol = f"{unmet.name}@{unmet.version}" if unmet.version else unmet.name
        rule, evidence = rule_for_symbol(unmet.name), f"{unmet.needed_by} needs {symbol}"
        if rule == TORCH_MISMATCH and not _has_torch((*load.loaded, *load.before)) and load.is_opened_by_python:
            title = f"{self._subject.title} calls torch, and is not linked with it"
            link = "link it with torch's libraries, or open those with RTLD_GLOBAL before it is imported"
            severity: Severity = "error" if self._around.torch or load.is_plain_import else "info"
            yield rule, RuleMatch((evidence,), severity, title, remedies=(link,))
            return
        if rule == TORCH_MISMATCH and (torch := self._around.torch) and not unmet.shadowed:
            abis = {has_cxx11_string(each.name) for each in load.unmet if frameworks.is_torch_symbol(each.name)}
            if (not self._around.torch_has_cxx11_abi) in abis:
                rule = "cxx11-abi-mismatch"
            yield rule, RuleMatch((f"{evidence}, which {torch.title} lacks",), "error", remedies=self._for_torch())
            return
        entry = catalogue.with_symbol(unmet.name)
        process = (*load.loaded, *load.before)
        provider = unmet.provider or next((b.path for b in process if entry and _is_main_file(b, entry.links)), "")
        if rule == "libstdcxx-too-old":
            provider = provider or next((b.path for b in process if b.name.startswith("libstdc++")), "")
        title = f"{self._subject.title} needs a symbol that none of its libraries has"
        rebuild = "rebuild it against the libraries that are here, or install those that it was built with"
        if provider:
            rule = rule or rule_for_version(unmet.version, os.path.basename(provider))
            match = self._shortfall(unmet._replace(provider=provider), f"{evidence}, which {provider} lacks")
            if rule == DEPENDENCY_MISSING:
                rule = UNKNOWN_SYMBOL if load.is_plain_import else rule
                match = replace(match, title=title, remedies=match.remedies or (rebuild,))
            yield rule, match
        elif load.root.kind == "executable":
            yield DEPENDENCY_MISSING, RuleMatch((evidence,), "error", title, remedies=(rebuild,))
        elif load.is_plain_import:
            remedy = self._other_build("this environment") if self._subject.site else rebuild
            yield UNKNOWN_SYMBOL, RuleMatch((evidence,), "error", remedies=(remedy,))
        elif not self._subject.site:
            title = f"{self._subject.title} loads only into a program that supplies {symbol}"
            yield UNKNOWN_SYMBOL, RuleMatch((evidence,), "info", title, remedies=(f"if none does, {rebuild}",))

    def _shortfall(self, unmet: Unmet, evidence: str) -> RuleMatch:
        """A library that is found, and lacks something."""
        if unmet.shadowed:
            lines = (evidence, f"it shadows {unmet.shadowed}, which has that")
            return RuleMatch(lines, "error", remedies=(_unshadow(unmet.provider, unmet.shadowed),))
        for loss in self._around.losses:
            if os.path.realpath(unmet.provider) in map(os.path.realpath, loss.files):
                remedy = reinstalling(loss.package, self._around, loss.overwritten_by)
                return RuleMatch((evidence,), "error", remedies=(remedy,))
        wheel = self._wheel_for(os.path.basename(unmet.provider), self._requirements)
        is_from_wheel = wheel and "/nvidia/" in unmet.provider
        remedies = (Remedy.running("install the version that it needs", ["pip", "install", "--upgrade", wheel or ""]),)
        return RuleMatch((evidence,), "error", remedies=remedies if is_from_wheel else ())

    def _of_assumed_system(self, own: Sequence[Binary]) -> Iterator[Fault]:
        """Only the subject's own files go to the other machine; the system's libraries stay here."""
        glibc, gcc = (self._facts.assumed.get(key, "") for key in ("glibc", "gcc"))
        for binary in own if glibc or gcc else ():
            versions = sorted((version for _, version in binary.needed_versions), key=numbers, reverse=True)
            newest = next((version for version in versions if re.match(r"GLIBC_[0-9]", version)), "")
            if glibc and numbers(newest) > numbers(glibc):
                yield "glibc-too-old", RuleMatch((f"{binary.path} needs {newest}, and glibc is {glibc}",), "error")
            if glibc and binary.has_packed_relocations and numbers(glibc) < numbers(_FIRST_GLIBC_WITH_RELR):
                evidence = f"{binary.path} has packed relocations, which came with glibc {_FIRST_GLIBC_WITH_RELR}"
                yield "glibc-too-old", RuleMatch((evidence,), "error")
            first, version = max(((tables.first_gcc_with(each) or 0, each) for each in versions), default=(0, ""))
            if gcc and first > major(gcc):
                evidence = f"{binary.path} needs {version}, which came with gcc {first}"
                yield "libstdcxx-too-old", RuleMatch((evidence,), "error")

    def _of_mixed_majors(self, load: Load) -> Iterator[Fault]:
        runtimes = [b for b in (*load.before, *load.loaded) if catalogue.stem_of_file(b.name) == "cudart"]
        by_major = {catalogue.number_of_file(binary.name): binary for binary in reversed(runtimes)}
        if len(by_major) > 1 and not set(runtimes).isdisjoint(load.loaded):
            title = f"{self._subject.title} brings CUDA {' and '.join(sorted(by_major))} into one process"
            severity: Severity = "error" if self._subject.name in frameworks.TORCHS_COMPANIONS else "warning"
            remedies = self._for_torch() if frameworks.needs_torch(load.root.needed) else ()
            remedies = remedies or ("build or install all of its parts for one major release of CUDA",)
            evidence = tuple(f"{binary.path} is loaded" for binary in by_major.values())
            yield "cuda-library-version-mismatch", RuleMatch(evidence, severity, title, remedies=remedies)

    @property
    def _requirements(self) -> tuple[str, ...]:
        torch = self._around.torch
        return (*self._subject.requirements, *(torch.requirements if torch else ()))

    def _wheel_for(self, name: str, requirements: Sequence[str]) -> str | None:
        torch = self._around.torch
        cuda = self._subject.cuda or (torch.cuda if torch else "") or self._facts.driver.cuda
        return wheels.with_file(name, major(cuda), capabilities(self._values), requirements)

    def _to_supply(self, missing: Missing) -> tuple[Advice, ...]:
        if missing.elsewhere:
            folder = shlex.quote(os.path.dirname(missing.elsewhere))
            return (f"put its folder on the loader's path: `export LD_LIBRARY_PATH={folder}:$LD_LIBRARY_PATH`",)
        for loss in self._around.losses:
            if any(os.path.basename(file) == missing.name for file in loss.files):
                return (reinstalling(loss.package, self._around),)
        if other := builds.cupy_beside_others(self._subject.name, self._around.installed, self._values):
            return (other,)
        general = f"put the folder that holds {missing.name} on LD_LIBRARY_PATH, or install the package that has it"
        wheel = self._wheel_for(missing.name, self._requirements)
        if not wheel:
            return (general,)
        if clash := wheels.pin_against(wheel, self._around.pins):
            return (wheels.installing_apart(wheel, clash),)
        then = "" if self._subject.site else ", and put the folder that it adds on LD_LIBRARY_PATH"
        return (Remedy.running("install what it lacks", ["pip", "install", wheel], then=then),)

    def _for_torch(self) -> tuple[Advice, ...]:
        torch, subject = self._around.torch, self._subject
        if torch is None or subject.name == "torch":
            return ()
        if not subject.site:
            return (f"rebuild it against {torch.title}, after deleting its build folder",)
        published = builds.for_this_torch(subject.name, torch.version, torch.cuda, self._values)
        return (published or self._other_build(torch.title),)

    def _other_build(self, purpose: str) -> Remedy:
        return builds.other_build(self._subject.name, purpose, self._values, is_from_index=self._subject.is_from_index)


def _of_outdated(pair: tuple[str, str]) -> Fault:
    loaded, newer = pair
    evidence = (f"{loaded} is loaded", f"in place of the newer {newer}")
    return "cuda-library-version-mismatch", RuleMatch(evidence, "warning", remedies=(_unshadow(loaded, newer),))


def _has_torch(binaries: Sequence[Binary]) -> bool:
    return any(frameworks.is_torch_library(binary.name) for binary in binaries)


def _is_main_file(binary: Binary, links: Sequence[str]) -> bool:
    return catalogue.stem_of_file(binary.name) in links[:1]


def _unshadow(loaded: str, better: str) -> str:
    first, second = os.path.dirname(loaded), shlex.quote(os.path.dirname(better))
    return (
        f"take {first} off the search path, or put the other first: `export LD_LIBRARY_PATH={second}:$LD_LIBRARY_PATH`"
    )
