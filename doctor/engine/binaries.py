"""Reading binaries, and judging them against the machine that would run them."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from gpudoctor.binaries.gather import Gathered, Gatherer
from gpudoctor.binaries.imports import TargetPython
from gpudoctor.binaries.loader import Loader
from gpudoctor.binaries.search import system_paths
from gpudoctor.checks.faults.binaries import DAMAGED, faults_of
from gpudoctor.checks.faults.integrity import environment_faults, triton_faults
from gpudoctor.checks.values import fact_values
from gpudoctor.model.facts import Driver, Facts, Host, Toolkit
from gpudoctor.model.options import Options
from gpudoctor.model.report import SEVERITIES, Finding
from gpudoctor.model.rule import Fault, RuleBook, RuleMatch
from gpudoctor.probe.driver import probe_driver
from gpudoctor.probe.python import Interpreter, read_packages, usable_interpreter
from gpudoctor.probe.system import probe_system, recorded_environment
from gpudoctor.rules import assume
from gpudoctor.rules.evaluate import by_rule, evaluate_rules
from gpudoctor.rules.findings import Findings, make_findings
from gpudoctor.system.workspace import Workspace

_MOST_EVIDENCE = 3


class Judged(NamedTuple):
    """What was read, for which machine, and what is wrong with it."""

    places: Sequence[Gathered]
    facts: Facts
    findings: tuple[Finding, ...]
    waived: dict[str, str]
    interpreter: Interpreter


def judge_binaries(paths: Sequence[str], options: Options, book: RuleBook, workspace: Workspace) -> Judged:
    """With no paths, the Python environment. A path that cannot be read raises UsageError."""
    workspace.progress("Reading binaries")
    interpreter = usable_interpreter(options.python, workspace)
    is_chosen = interpreter.python.named or interpreter.python.active
    with ThreadPoolExecutor(1) as pool:
        machine = pool.submit(target_machine, options, book, workspace)
        gatherer = _gatherer(interpreter, options, workspace)
        places = [place for path in dict.fromkeys(paths) for place in gatherer.path(path)]
        places = places or [gatherer.environment(interpreter.python.path)]
        facts = machine.result()
    if not paths:
        facts = replace(facts, python=replace(read_packages(interpreter.python, interpreter.folders), named=True))
    elif is_chosen:
        facts = replace(facts, python=replace(interpreter.python, named=False))
    # Of a machine's faults, only what would stop any program there. The rules about compilers have nothing to say.
    fired = evaluate_rules(facts, options, book).items()
    of_machine = (
        (name, match) for name, match in fired if book.rules[name].subject == "gpu" or name == "cupy-duplicated"
    )
    made = [make_findings(of_machine, fact_values(facts), options, book)]
    made += [_findings(place, facts, options, book, gatherer.loader) for place in places]
    if not paths and facts.gpus and (triton := places[0].around.installed.get("triton")):
        compilers = workspace.environ.get("CC", "").split()[:1] or ["gcc", "clang"]
        needs = triton_faults(
            triton, compilers, any(map(workspace.which, compilers)), f"{interpreter.headers}/Python.h"
        )
        made.append(make_findings(needs, fact_values(facts), options, book))
    findings = dict.fromkeys(finding for each in made for finding in each.findings)
    waived = {name: reason for each in made for name, reason in each.waived.items()}
    return Judged(
        places, facts, tuple(sorted(findings, key=lambda each: SEVERITIES.index(each.severity))), waived, interpreter
    )


def target_machine(options: Options, book: RuleBook, workspace: Workspace) -> Facts:
    """The one that would run them, with no toolchain."""
    driver, gpus = (Driver(), ()) if "driver" in options.assume else probe_driver(workspace)
    system, environment = probe_system(workspace.environ), recorded_environment(workspace.environ)
    facts = Facts(system, Toolkit(), Host(), driver=driver, gpus=gpus, environment=environment)
    return assume.apply(facts, options.assume, book)


def _gatherer(interpreter: Interpreter, options: Options, workspace: Workspace) -> Gatherer:
    loader = Loader(system_paths(workspace))
    python, is_named = (
        TargetPython(interpreter.executable, interpreter.abi, True, interpreter.version),
        bool(options.python),
    )
    cpu = os.uname().machine
    return Gatherer(loader, cpu, workspace.environ, python, interpreter.folders, is_named, workspace.new_folder)


def _findings(place: Gathered, facts: Facts, options: Options, book: RuleBook, loader: Loader) -> Findings:
    """One for each subject and rule."""
    facts = replace(facts, python=replace(facts.python, sources=dict(place.around.sources)))
    values, options = fact_values(facts), replace(options, enforce=())
    faults: list[Fault] = []
    for subject in place.subjects:
        for rule, match in by_rule(faults_of(subject, facts, place.around), options, book, _MOST_EVIDENCE).items():
            named = {**match.values, "package": subject.name if subject.kind == "package" else ""}
            faults.append((rule, replace(match, evidence=tuple(map(place.shown, match.evidence)), values=named)))
    faults += environment_faults(place.around)
    known = {sentence for subject in place.subjects for sentence in subject.damaged}
    if others := tuple(place.shown(sentence) for sentence in loader.damaged.values() if sentence not in known):
        faults.append((DAMAGED, RuleMatch(others)))
    findings, waived = make_findings(faults, values, options, book)
    return Findings(tuple(replace(finding, shown_in_rows=False) for finding in findings), waived)
