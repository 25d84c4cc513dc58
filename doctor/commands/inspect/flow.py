"""The flow behind `inspect`: judge binaries, and say what was read and what could not be judged."""

import os
from collections.abc import Iterator, Sequence

from gpudoctor.binaries.gather import Gathered
from gpudoctor.checks import frameworks
from gpudoctor.checks.faults.requirements import requirement_faults
from gpudoctor.checks.values import fact_values
from gpudoctor.commands.inspect.requirements import is_requirements_file, resolve_files
from gpudoctor.commands.inspect.result import Artifact, Inspection
from gpudoctor.engine.binaries import judge_binaries, target_machine
from gpudoctor.engine.frameworks import run_frameworks
from gpudoctor.model.binaries import Binary
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.model.options import Options
from gpudoctor.model.report import failing
from gpudoctor.model.rule import RuleBook
from gpudoctor.rules.findings import make_findings
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.archs import dotted, parse_arch


def inspect(
    paths: Sequence[str], options: Options, book: RuleBook, workspace: Workspace, *, runs: bool = False
) -> Inspection:
    """With no paths, the Python environment. A path that cannot be read raises UsageError."""
    if others := sorted(options.assume.keys() - {"gpu", "driver", "glibc", "gcc"}):
        raise UsageError(f"`inspect` can assume gpu, driver, glibc, and gcc for its libstdc++; not {others[0]}")
    if runs and paths:
        raise UsageError("--run is for a Python environment, so it takes no PATH; name one with --python")
    if any(is_requirements_file(path) for path in paths):
        return _of_requirements(paths, options, book, workspace)
    places, facts, findings, waived, _ = judged = judge_binaries(paths, options, book, workspace)
    tried, failures = run_frameworks(judged, options, book, workspace) if runs else ((), ())
    findings = (*findings, *failures)
    empty = tuple(place.place for place in places if place.is_empty)
    return Inspection(
        ok=not empty and not failing(findings, options.fail_on),
        artifacts=tuple({each.path: each for place in places for each in _artifacts(place)}.values()),
        findings=findings,
        examined=tuple(map(_summary, places)),
        machine=_machine_words(facts),
        notes=(
            *_notes(places, facts),
            *["No framework is here to run; --python names another."] * (runs and not tried),
        ),
        waived=waived,
        empty=empty,
        frameworks=tried,
        python="" if paths or judged.interpreter.is_system else facts.python.prefix,
    )


def _of_requirements(paths: Sequence[str], options: Options, book: RuleBook, workspace: Workspace) -> Inspection:
    if not all(map(is_requirements_file, paths)):
        raise UsageError("requirements are judged by themselves; inspect the binaries in a second call")
    facts = target_machine(options, book, workspace)
    versions, notes = resolve_files(paths, options, workspace)
    findings, waived = make_findings(requirement_faults(versions, facts), fact_values(facts), options, book)
    chosen = ", ".join(f"{name} {version}" for name, version in versions.items() if frameworks.is_framework(name))
    if not (facts.gpus and facts.driver.cuda):
        notes.append("Name the machine that will run them, as in `--assume gpu=H100 --assume driver=580`.")
    examined = (f"{', '.join(paths)} ({chosen or 'no GPU framework'})",)
    ok, empty = not failing(findings, options.fail_on), () if versions else tuple(paths)
    return Inspection(ok and not empty, (), findings, examined, _machine_words(facts), tuple(notes), waived, empty)


def _artifacts(place: Gathered) -> Iterator[Artifact]:
    for subject in place.subjects:
        for binary in subject.binaries:
            if binary.gpu_code.images or binary.gpu_code.is_partial or subject.kind == "file":
                path = (
                    place.place if subject.name == place.place and subject.kind == "file" else place.shown(binary.path)
                )
                code = binary.gpu_code
                images = dict(sorted(code.images.items()))
                yield Artifact(path, _targets(binary, "sm_"), _targets(binary, "compute_"), images, code.is_partial)


def _targets(binary: Binary, prefix: str) -> tuple[str, ...]:
    names = (name.removeprefix(prefix) for name in binary.gpu_code.images if name.startswith(prefix))
    return tuple(sorted(names, key=parse_arch))


def _summary(place: Gathered) -> str:
    count = sum(len(subject.binaries) for subject in place.subjects)
    if not count and place.packages and not place.unpacked_in:
        return f"{place.place} ({place.packages} {'package' if place.packages == 1 else 'packages'}, 0 binaries)"
    return f"{place.place} ({count} {'binary' if count == 1 else 'binaries'})"


def _machine_words(facts: Facts) -> str:
    words = list(dict.fromkeys(f"{gpu.name} ({dotted(gpu.capability)})" for gpu in facts.gpus)) or ["no GPU"]
    driver = facts.driver
    words.append(f"driver {driver.version} (CUDA {driver.cuda})" if driver.cuda else "no driver")
    return ", ".join((*words, f"glibc {facts.assumed.get('glibc', facts.system.glibc)}"))


def _is_for_python(place: Gathered) -> bool:
    names = (binary.name for subject in place.subjects for binary in subject.binaries)
    return bool(place.unpacked_in) or any(".cpython-" in name or ".abi3." in name for name in names)


def _notes(places: Sequence[Gathered], facts: Facts) -> Iterator[str]:
    binaries = [(place, binary) for place in places for subject in place.subjects for binary in subject.binaries]
    unknown = {"gpu=8.6": not facts.gpus, "driver=550": not facts.driver.cuda}
    if any(binary.gpu_code.images for _, binary in binaries) and any(unknown.values()):
        flags = " ".join(f"--assume {pair}" for pair, is_unknown in unknown.items() if is_unknown)
        yield f"To judge the GPU code in full, name the machine that will run it, as in `{flags}`."
    for place, binary in binaries:
        if binary.gpu_code.is_partial:
            yield f"{place.shown(binary.path)} has GPU code in a layout that is not known, so that is not judged."
    if any(not place.around.torch and frameworks.needs_torch(binary.needed) for place, binary in binaries):
        yield "This Python has no torch to compare the extension with; name one that has with --python."
    if any(not place.has_python and _is_for_python(place) for place in places):
        yield "To see whether the wheel or module suits a Python, name one with --python."
    for place in (place for place in places if place.skipped):
        first, more = place.shown(place.skipped[0]), len(place.skipped) - 1
        yield f"Of a wheel, only shared libraries are judged: not {first}{f' and {more} more' if more else ''}."
    if any(binary.cpu not in (os.uname().machine, "") for _, binary in binaries):
        yield "The libraries that a binary for another processor needs are not looked for."
