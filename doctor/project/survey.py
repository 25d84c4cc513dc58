"""Trying what a build's calls need, and gathering it as facts."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from gpudoctor.checks import changes
from gpudoctor.checks.catalogue import LIBRARIES, with_header, with_link_name
from gpudoctor.model.facts import Coverage, Facts, ProjectBuild, Sample
from gpudoctor.model.project import FailedStep, Need
from gpudoctor.project.conditions import surely_included
from gpudoctor.project.headers import Scan, scan_headers
from gpudoctor.project.learn import ProjectCalls
from gpudoctor.project.links import Links
from gpudoctor.project.locate import Located
from gpudoctor.project.proofs import TooSlowError, compile_unit, cure_refusal
from gpudoctor.project.sources import Proof, Sources
from gpudoctor.project.steps import Call
from gpudoctor.project.units import Compilers, units_of
from gpudoctor.system.process import cores
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain import gencode
from gpudoctor.toolchain.archs import merge
from gpudoctor.toolchain.targets import built_by, with_file
from gpudoctor.toolchain.versions import major

T = TypeVar("T")
R = TypeVar("R")
_MOST_THREADS = 16
# One compile can take gigabytes.
_MOST_COMPILES_AT_ONCE = 4
_MOST_FAILURES = 40
# Sources that are compiled with nothing against them: all of a small project, and a small share of a large one.
_SAMPLE = 6
_SECONDS_FOR_A_SAMPLE = 15
_MOST_REFUSALS_CURED = 3


class Survey:
    """Preprocesses every source as it is made. The methods then do the rest."""

    def __init__(self, learnt: ProjectCalls, facts: Facts, workspace: Workspace) -> None:
        self._steps, self._facts, self._workspace = learnt.steps, facts, workspace
        self.in_users_words = learnt.in_users_words
        self._compilers = Compilers(learnt.environ, workspace)
        self._gaps, self._needs = [*self._steps.gaps, *self._steps.unseen], list(self._steps.needs)
        self._calls = list(self._runnable(self._steps.calls))
        self._units = units_of(self._calls)
        self._compiled = 0
        present = [unit for unit in self._units if os.path.isfile(unit.source)]
        self._gaps += [f"{unit.source} does not exist yet" for unit in self._units if not os.path.isfile(unit.source)]
        scans = self._each("Finding headers", lambda unit: scan_headers(unit, self._compilers, workspace), present)
        self._gaps += [f"{scan.unit.source} took too long to preprocess" for scan in scans if scan.timed_out]
        self.scans = [scan for scan in scans if not scan.timed_out]

    def any_compiles(self, scans: Sequence[Scan]) -> bool:
        """Whether the smallest of these units that lacks nothing is seen to compile."""
        whole = [scan for scan in scans if not (scan.missing or scan.errors or scan.expansion.refusal)]
        smallest = sorted(whole, key=lambda scan: os.path.getsize(scan.unit.source))[:1]
        gaps = len(self._gaps)
        return bool(smallest) and not self._compile(Proof(smallest[0], True)) and len(self._gaps) == gaps

    def summary(self, located: Located) -> ProjectBuild:
        """Resolve the links, compile the suspects, and give all that was seen."""
        facts, words = self._facts, self.in_users_words
        installed = (facts.toolkit.root, facts.toolkit.include, *facts.host.include_path, facts.python.torch_folder)
        outside = [folder for folder in installed if not located.folder.is_relative_to(folder or "/none")]
        sources = Sources(outside, changes.versions_in(facts))
        links = [known for known in self._calls if known.call.stage == "link"]
        of_links = self._link_faults(links)
        needs = [*self._needs, *self._missing_headers(sources), *(f for f in of_links if isinstance(f, Need))]
        built = {unit: built_by(unit.call, facts) for unit in self._units if unit.is_cuda}
        oldest = {unit.source: archs[0].number for unit, archs in built.items() if archs}
        whole = [scan for scan in self.scans if scan.files and not (scan.errors and not scan.missing)]
        whole = [scan for scan in whole if not self._has_undecided_names(scan, sources)]
        proofs = sources.proofs(whole, oldest)
        suspects = {proof.scan.unit.source for proof in proofs}
        ready = [scan for scan in whole if self._is_as_it_will_be(scan) and scan.unit.source not in suspects]
        proofs += sources.sample(ready, _SAMPLE)
        failures = [*self._steps.failures, *self._refusals(), *(f for f in of_links if isinstance(f, FailedStep))]
        failures += itertools.chain(*self._each("Compiling sources", self._compile, proofs, _MOST_COMPILES_AT_ONCE))
        # A feature test that could not write may have left the calls with the wrong flags.
        refused = tuple(self._steps.refused[:_MOST_FAILURES])
        failures = [each if each.step == "configure" else replace(each, refused=refused) for each in failures]
        coverage = [Coverage(capability) for capability in dict.fromkeys(gpu.capability for gpu in facts.gpus)]
        for unit, archs in built.items():
            if archs and not unit.is_module:
                coverage = [with_file(each, words(unit.source), archs, facts) for each in coverage]
        first_needs = {(need.kind, need.name): need for need in reversed(needs)}
        return ProjectBuild(
            path=str(located.file if located.system == "source" else located.folder),
            system=located.system,
            sources=len({unit.source for unit in self._units}),
            cuda_sources=len({unit.source for unit in built}),
            links=len(links),
            compiled=self._compiled,
            gaps=_sample(map(words, dict.fromkeys(self._gaps))),
            needs=tuple(
                replace(need, place=words(need.place)) for need in needs if first_needs[need.kind, need.name] is need
            ),
            failures=tuple(replace(f, file=words(f.file), output=words(f.output)) for f in failures[:_MOST_FAILURES]),
            archs=tuple(arch.cmake for arch in merge(arch for archs in built.values() for arch in archs or ())),
            native=_sample(words(unit.source) for unit in built if gencode.keyword_of(unit.call) == "native"),
            coverage=tuple(coverage),
            libraries=self._libraries(links),
        )

    def _runnable(self, calls: Sequence[Call]) -> Iterator[Call]:
        found: dict[tuple[str, str], str | None] = {}
        for directory, call in calls:
            key = (call.program, directory if "/" in call.program else "")
            if key not in found:
                found[key] = self._compilers.find(call.program, directory)
                if not found[key]:
                    place = next(iter(call.sources), call.last("-o") or "the build")
                    self._needs.append(Need("program", call.program, os.path.normpath(os.path.join(directory, place))))
            # With the nvcc that gpudoctor found in its place, the other faults show too.
            if program := found[key] or (
                self._facts.toolkit.path if call.family == "nvcc" and self._facts.toolkit.state == "ok" else None
            ):
                yield Call(directory, replace(call, program=program))

    def _is_as_it_will_be(self, scan: Scan) -> bool:
        """Whether an error in it would be the real build's too."""
        if (
            scan.missing
            or scan.expansion.refusal
            or self._steps.failures
            or self._steps.may_change_sources
            or self._steps.hidden
        ):
            return False
        return self._steps.made.isdisjoint(map(os.path.basename, scan.files[1:]))

    def _link_faults(self, links: Sequence[Call]) -> list[Need | FailedStep]:
        self._workspace.progress("Resolving libraries")
        headers = {os.path.basename(file) for file in {file for scan in self.scans for file in scan.files}}
        used = {name for name, entry in LIBRARIES.items() if entry.header in headers}
        tried = Links(self._steps.made, self._compilers, self._workspace)
        faults = [fault for link in links for fault in tried.faults(link, used)]
        # With several compilers, it is not known whose objects a link takes.
        if len({unit.call.program for unit in self._units if unit.is_cuda}) == 1 and self._facts.toolkit.version:
            mixed = (each for link in links for each in tried.other_runtime(link, major(self._facts.toolkit.version)))
            faults += itertools.islice(mixed, 1)
        return faults

    def _libraries(self, links: Sequence[Call]) -> tuple[str, ...]:
        files = {file for scan in self.scans for file in (*scan.files, *scan.missing)}
        headers = {file.rpartition("/include/")[2] for file in files if file.endswith(".h")}
        names = {name for link in links for name in (*link.call.libraries, *map(os.path.basename, link.call.inputs))}
        entries = (*(each for each in LIBRARIES.values() if each.header in headers), *map(with_link_name, names))
        return tuple(sorted({entry.id for entry in entries if entry}))

    def _missing_headers(self, sources: Sources) -> Iterator[Need]:
        stems = {name.rpartition(".")[0] for name in self._steps.made if name.endswith((".cc", ".cpp", ".c"))}
        first = {name: scan for scan in reversed(self.scans) for name in self._surely_missing(scan, sources)[::-1]}
        for name, scan in reversed(first.items()):
            base = os.path.basename(name)
            if base not in self._steps.made:
                # protoc and bison write a header beside the source that the build knows of.
                certain = not (self._steps.may_make_more or base.rpartition(".")[0] in stems)
                yield Need("header", name, sources.place_of_include(name, scan), certain)

    def _awaited_header(self, scan: Scan) -> str | None:
        """A header that the build may yet make for this unit, such as config.h, and which may define anything."""
        steps = self._steps
        may_be_made = (name for name in scan.missing if steps.may_make_more and not with_header(name))
        made = (name for name in scan.missing if os.path.basename(name) in steps.made)
        return next(itertools.chain(made, may_be_made), None)

    def _surely_missing(self, scan: Scan, sources: Sources) -> list[str]:
        awaited = self._awaited_header(scan)
        if awaited is None or scan.missing == (awaited,):
            return list(scan.missing)
        sure = {
            awaited,
            *surely_included(scan.unit.source, list(filter(sources.is_own, scan.files)))[1],
        }
        self._gaps += [
            f"<{name}> is missing, but {awaited} may turn it off" for name in scan.missing if name not in sure
        ]
        return [name for name in scan.missing if name in sure]

    def _has_undecided_names(self, scan: Scan, sources: Sources) -> bool:
        awaited = self._awaited_header(scan)
        name = awaited and sources.conditional_suspect(scan)
        if name:
            self._gaps.append(f"{scan.unit.source} uses {name}, but {awaited} may turn that off")
        return bool(name)

    def _refusals(self) -> Iterator[FailedStep]:
        said = {scan.expansion.refusal: scan for scan in reversed(self.scans) if scan.expansion.refusal}
        refusals = [(FailedStep("flags", scan.unit.source, text), scan) for text, scan in said.items()]
        # With a header missing, an #error may only follow from that.
        said = {r.errors: r for r in reversed(self.scans) if r.errors and not (r.missing or r.expansion.refusal)}
        first_few = itertools.islice(reversed(said.items()), _MOST_FAILURES // 4)
        refusals += [(FailedStep("preprocess", scan.unit.source, text[:20_000]), scan) for text, scan in first_few]
        for failure, scan in refusals[:_MOST_REFUSALS_CURED]:
            yield cure_refusal(failure, scan, self._compilers, self._facts)
        yield from (failure for failure, _ in refusals[_MOST_REFUSALS_CURED:])

    def _compile(self, proof: Proof) -> list[FailedStep]:
        compilers = self._compilers.within(_SECONDS_FOR_A_SAMPLE) if proof.is_sample else self._compilers
        try:
            failures = compile_unit(
                proof.scan, compilers, self._facts, self._workspace, on_oldest_arch=proof.on_oldest_arch
            )
        except TooSlowError as error:
            self._gaps += [] if proof.is_sample else [str(error)]
            return []
        self._compiled += 1
        return failures

    def _each(self, doing: str, work: Callable[[T], R], items: Sequence[T], threads: int = _MOST_THREADS) -> list[R]:
        results: list[R] = []
        pool = ThreadPoolExecutor(min(cores(), threads))
        try:
            self._workspace.progress(f"{doing}: 0 of {len(items)}")
            for result in pool.map(work, items):
                results.append(result)
                self._workspace.progress(f"{doing}: {len(results)} of {len(items)}")
        finally:
            pool.shutdown(cancel_futures=True)
        return results


def _sample(items: Iterable[str]) -> Sample:
    listed = list(items)
    return Sample(len(listed), tuple(listed[:3]))
