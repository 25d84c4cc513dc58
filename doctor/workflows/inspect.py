"""The flow behind `inspect`: read binaries, and judge them against the machine that would run them."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from gpudoctor.binaries.gather import Gathered, Gatherer
from gpudoctor.binaries.loader import Loader
from gpudoctor.checks import builds, frameworks
from gpudoctor.model.binaries import Binary, Subject, Surroundings
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Driver, Facts, Host, Toolkit
from gpudoctor.model.options import Options
from gpudoctor.model.results.check import SEVERITIES, Finding
from gpudoctor.model.results.inspect import Artifact, Inspection
from gpudoctor.model.rule import RuleBook, RuleMatch
from gpudoctor.probe.driver import probe_driver
from gpudoctor.probe.python import Interpreter, find_interpreter, read_packages
from gpudoctor.probe.system import probe_system, recorded_environment
from gpudoctor.rules import assume
from gpudoctor.rules.code_faults import code_faults
from gpudoctor.rules.evaluate import evaluate_rules, merge_matches
from gpudoctor.rules.findings import make_finding
from gpudoctor.rules.load_faults import LoadJudge
from gpudoctor.rules.names import Fault
from gpudoctor.rules.values import fact_values
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.archs import dotted, parse_arch

_MOST_EVIDENCE = 3


def inspect(paths: Sequence[str], options: Options, book: RuleBook, workspace: Workspace) -> Inspection:
    """With no paths, the Python environment. A path that cannot be read raises UsageError."""
    if others := sorted(options.assume.keys() - {"gpu", "driver", "glibc", "gcc"}):
        raise UsageError(f"`inspect` can assume gpu, driver, glibc, and gcc for its libstdc++; not {others[0]}")
    workspace.progress("Reading binaries")
    interpreter = find_interpreter(options.python, workspace)
    if interpreter.python.state != "ok":
        raise UsageError(f"cannot ask that Python where it imports from: {interpreter.python.detail}")
    with ThreadPoolExecutor(1) as pool:
        machine = pool.submit(_machine, options, book, workspace)
        gatherer = _gatherer(interpreter, options, workspace)
        places = [gatherer.path(path, workspace.new_folder()) for path in dict.fromkeys(paths)]
        places = places or [gatherer.environment(interpreter.python.path)]
        facts = machine.result()
    if not paths:
        facts = replace(facts, python=replace(read_packages(interpreter.python, interpreter.folders), named=True))
    findings = list(_machine_findings(facts, options, book))
    for place in places:
        findings += _findings(place, facts, options, book, gatherer.loader)
    findings = sorted(dict.fromkeys(findings), key=lambda finding: SEVERITIES.index(finding.severity))
    active = tuple(finding for finding in findings if finding.id not in options.waivers)
    return Inspection(
        ok=not any(finding.severity in ("error", options.fail_on) for finding in active),
        artifacts=tuple({each.path: each for place in places for each in _artifacts(place)}.values()),
        findings=active,
        examined=tuple(map(_summary, places)),
        machine=_machine_words(facts),
        notes=tuple(_notes(places, facts, options, workspace, is_environment=not paths)),
        waived={finding.id: options.waivers[finding.id] for finding in findings if finding not in active},
    )


def _machine(options: Options, book: RuleBook, workspace: Workspace) -> Facts:
    driver, gpus = (Driver(), ()) if "driver" in options.assume else probe_driver(workspace)
    system, environment = probe_system(workspace.environ), recorded_environment(workspace.environ)
    facts = Facts(system, Toolkit(), Host(), driver=driver, gpus=gpus, environment=environment)
    return assume.apply(facts, options.assume, book)


def _gatherer(interpreter: Interpreter, options: Options, workspace: Workspace) -> Gatherer:
    ldconfig = workspace.which("ldconfig", f"/sbin:/usr/sbin:{workspace.environ['PATH']}")
    loader = Loader(workspace.environ, workspace.run([ldconfig, "-p"]).output if ldconfig else "")
    cpu, is_named = os.uname().machine, bool(options.python)
    return Gatherer(
        loader, cpu, workspace.environ, interpreter.executable, interpreter.version, interpreter.folders, is_named
    )


def _machine_findings(facts: Facts, options: Options, book: RuleBook) -> Iterator[Finding]:
    """What would stop any program here. The rules about compilers have nothing to say."""
    for name, match in evaluate_rules(facts, options, book).items():
        if book.rules[name].subject == "gpu" or name == "cupy-duplicated":
            yield make_finding(book.rules[name], match, fact_values(facts))


def _findings(place: Gathered, facts: Facts, options: Options, book: RuleBook, loader: Loader) -> Iterator[Finding]:
    """One for each subject and rule."""
    for subject in place.subjects:
        by_rule: dict[str, list[RuleMatch]] = {}
        for rule, match in _faults(subject, facts, place.around):
            by_rule.setdefault(rule, []).append(match)
        if "driver-too-old" in by_rule:
            by_rule.pop("ptx-newer-than-driver", None)
        for rule, matches in by_rule.items():
            merged = merge_matches(book.rules[rule], matches, replace(options, enforce=()))
            lines = list(dict.fromkeys(_shown(line, place) for match in matches for line in match.evidence))
            if (more := len(lines) - _MOST_EVIDENCE) > 1:
                lines[_MOST_EVIDENCE:] = [f"and {more} more"]
            merged = replace(merged, evidence=tuple(lines), remedies=builds.as_one_install(merged.remedies))
            finding = make_finding(book.rules[rule], merged, fact_values(facts))
            yield replace(finding, shown_in_rows=False)
    known = {sentence for subject in place.subjects for sentence in subject.damaged}
    if others := tuple(_shown(sentence, place) for sentence in loader.damaged.values() if sentence not in known):
        yield make_finding(book.rules["binary-damaged"], RuleMatch(others), {})


def _faults(subject: Subject, facts: Facts, around: Surroundings) -> Iterator[Fault]:
    if subject.damaged:
        yield "binary-damaged", RuleMatch(subject.damaged, title=f"{subject.title} has a file that cannot be read")
    # A Tegra is an Arm machine, and a build for one is often made on another kind.
    is_for_assumed = "gpu" in facts.assumed and all(binary.cpu == "aarch64" for binary in subject.binaries)
    if subject.foreign and not (is_for_assumed and subject.binaries):
        title = f"{subject.title} is for another kind of machine"
        remedy = "take the build for this system, processor and Python, or build it here"
        yield "no-wheel-for-platform", RuleMatch(subject.foreign, title=title, remedies=(remedy,))
    yield from LoadJudge(subject, facts, around).faults()
    yield from code_faults(subject, facts, around)


def _shown(text: str, place: Gathered) -> str:
    return text.replace(place.unpacked_in, place.place) if place.unpacked_in else text


def _artifacts(place: Gathered) -> Iterator[Artifact]:
    for subject in place.subjects:
        for binary in subject.binaries:
            if binary.gpu_code.images or binary.gpu_code.is_partial or subject.kind == "file":
                path = (
                    place.place
                    if subject.name == place.place and subject.kind == "file"
                    else _shown(binary.path, place)
                )
                code = binary.gpu_code
                images = dict(sorted(code.images.items()))
                yield Artifact(path, _targets(binary, "sm_"), _targets(binary, "compute_"), images, code.is_partial)


def _targets(binary: Binary, prefix: str) -> tuple[str, ...]:
    names = (name.removeprefix(prefix) for name in binary.gpu_code.images if name.startswith(prefix))
    return tuple(sorted(names, key=parse_arch))


def _summary(place: Gathered) -> str:
    count = sum(len(subject.binaries) for subject in place.subjects)
    return f"{place.place} ({count} {'binary' if count == 1 else 'binaries'})"


def _machine_words(facts: Facts) -> str:
    words = list(dict.fromkeys(f"{gpu.name} ({dotted(gpu.capability)})" for gpu in facts.gpus)) or ["no GPU"]
    driver = facts.driver
    words.append(f"driver {driver.version} (CUDA {driver.cuda})" if driver.cuda else "no driver")
    return ", ".join((*words, f"glibc {facts.assumed.get('glibc', facts.system.glibc)}"))


def _notes(
    places: Sequence[Gathered], facts: Facts, options: Options, workspace: Workspace, *, is_environment: bool
) -> Iterator[str]:
    binaries = [(place, binary) for place in places for subject in place.subjects for binary in subject.binaries]
    unknown = {"gpu=8.6": not facts.gpus, "driver=550": not facts.driver.cuda}
    if any(binary.gpu_code.images for _, binary in binaries) and any(unknown.values()):
        flags = " ".join(f"--assume {pair}" for pair, is_unknown in unknown.items() if is_unknown)
        yield f"To judge the GPU code in full, name the machine that will run it, as in `{flags}`."
    for place, binary in binaries:
        if binary.gpu_code.is_partial:
            yield f"{_shown(binary.path, place)} has GPU code in a layout that is not known, so that is not judged."
    if any(not place.around.torch and frameworks.needs_torch(binary.needed) for place, binary in binaries):
        yield "This Python has no torch to compare the extension with; name one that has with --python."
    if any(subject.foreign for place in places for subject in place.subjects):
        yield "The libraries that a binary for another processor needs are not looked for."
    active = workspace.environ.get("VIRTUAL_ENV") or workspace.environ.get("CONDA_PREFIX")
    if is_environment and not options.python and active and not places[0].place.startswith(active):
        yield f"This is the Python that runs gpudoctor. For the active environment, add `--python {active}`."
