"""Tracing a project's faults to its settings, and wording the builds that were seen not to have them."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from gpudoctor.checks.settings import Change, change_of_cure, changes_for
from gpudoctor.engine.judge import judge
from gpudoctor.model.facts import Facts, ProjectBuild
from gpudoctor.model.options import Options
from gpudoctor.model.project import FailedStep, Suggestion, Trace
from gpudoctor.model.rule import RuleBook
from gpudoctor.project.build import Build, Words
from gpudoctor.project.cures import joined
from gpudoctor.project.learn import ProjectCalls
from gpudoctor.project.overrides import Outcome, Overrides
from gpudoctor.rules.projects import faults_of_failure
from gpudoctor.system.files import read_if_present

_WANTING_FILES = ("dependency-missing", "project-not-configured")
_MOST_CURES = 3


def with_traces(
    project: ProjectBuild,
    overrides: Overrides,
    survey: Callable[[ProjectCalls], ProjectBuild],
    options: Options,
    book: RuleBook,
) -> ProjectBuild:
    """The project with the origin of each wrong setting, and with the faults that those were hiding."""
    facts, surveyed = overrides.facts, overrides.learnt
    while True:
        findings = judge(replace(facts, project=project), options, book).findings
        are_errors = {each.id: each.severity == "error" for each in findings if each.severity != "info"}
        tried = [outcome.change.setting for outcome in overrides.outcomes]
        changes = _changes(project, are_errors, overrides, book)
        if change := next((each for each in changes if each.setting not in tried), None):
            overrides.try_change(change)
        elif overrides.learnt is not surveyed and any(are_errors.values()):
            surveyed = overrides.learnt
            project = _with_faults_of(survey(surveyed), project)
        else:
            return replace(project, traces=tuple(_traces(project, are_errors, overrides, options, book)))


def run_options_of(options: Options) -> Words:
    """The options that were given and that change a build, for a `run` that is to build the same."""
    named = {"--nvcc": options.nvcc, "--host-compiler": options.host_compiler, "--arch": options.arch}
    named |= {"--std": options.std, "--flags": options.flags}
    given = {flag: each for flag, each in named.items() if each and each.origin == "named" and not each.in_config}
    return (
        *(["--fix"] if options.fix and (options.fix_chosen or not options.lock) else []),
        *(f"{flag}={each.value}" for flag, each in given.items()),
    )


def _changes(
    project: ProjectBuild, fired: Mapping[str, bool], overrides: Overrides, book: RuleBook
) -> Iterator[Change]:
    steps, workspace = overrides.learnt.steps, overrides.workspace
    said = "\n".join([*(failure.output for failure in steps.failures), *(need.name for need in steps.needs)])

    def exists(name: str) -> bool:
        return os.path.exists(name) if os.path.isabs(name) else "/" in name or bool(workspace.which(name))

    yield from changes_for(fired, [known.call for known in steps.calls], said, overrides.facts, exists)
    for failure in project.failures:
        rules = _rules_of(failure, fired, overrides.facts, book) if failure.cure else []
        if failure.cure and rules and (change := change_of_cure(failure.cure, rules)):
            yield change


def _rules_of(failure: FailedStep, fired: Mapping[str, bool], facts: Facts, book: RuleBook) -> list[str]:
    """Those that its cure is for. An architecture is refused before anything else is looked at."""
    rules = dict.fromkeys(rule for rule, _ in faults_of_failure(failure, facts, book) if fired.get(rule))
    return [rule for rule in rules if failure.step != "flags" or book.rules[rule].subject != "arch"]


def _with_faults_of(behind: ProjectBuild, project: ProjectBuild) -> ProjectBuild:
    """Only a build that got nowhere takes more than the faults."""
    needs = {
        (need.kind, need.name): need
        for need in (*project.needs, *behind.needs)
        if need.is_reached or not behind.sources
    }
    known = {
        (failure.step, failure.file) for failure in project.failures if not (failure.with_stand_ins or failure.cure)
    }
    failures = dict.fromkeys([*project.failures, *(f for f in behind.failures if (f.step, f.file) not in known)])
    return replace(project if project.sources else behind, needs=tuple(needs.values()), failures=tuple(failures))


def _traces(
    project: ProjectBuild, fired: Mapping[str, bool], overrides: Overrides, options: Options, book: RuleBook
) -> Iterator[Trace]:
    facts = overrides.facts
    settled = {rule for each in overrides.outcomes if each.how or each.run_options for rule in each.change.rules}
    cured = {
        failure.cure: (failure, rules)
        for failure in reversed(project.failures)
        if failure.cure and (rules := _rules_of(failure, fired, facts, book))
        if not (failure.cure.removed and settled.issuperset(rules))
    }
    left_to_run = [each.run_options for each in overrides.outcomes if not each.how]
    linked = [name for name, library in (facts.libraries or {}).items() if library.links and not options.lock]
    requiring = [f"--requires={','.join(linked)}"] if linked else []
    under = joined([run_options_of(options), requiring, *left_to_run, *(cure.run_options for cure in cured)])
    for outcome in overrides.outcomes:
        yield from _of_outcome(outcome, fired, tuple(_suggestions(outcome, overrides, under)), overrides.build)
    for cure, (failure, rules) in list(cured.items())[-_MOST_CURES:]:
        commands = overrides.build.commands(facts.python.path, under) if cure.run_options else ()
        suggestion = Suggestion(f"for {failure.file}, {cure.words}", commands, verified=True)
        yield from (Trace(rule, True, suggestions=(suggestion,), run_options=cure.run_options) for rule in rules)
    yield from _of_submodules(project, fired)


def _suggestions(outcome: Outcome, overrides: Overrides, under: Words) -> Iterator[Suggestion]:
    """Each builds the project with every fault that was traced out of the way."""
    build, python = overrides.build, overrides.facts.python.path
    edited = [each.run_options for each in overrides.outcomes if each.needs_edit]
    if outcome.run_options and (outcome.needs_edit or not outcome.how) and all(edited):
        options = joined([under, *edited])
        commands = replace(build, edits=()).commands(python, options)
        words = "let gpudoctor change each call" + ("" if commands else f", with `gpudoctor run {' '.join(options)}`")
        yield Suggestion(words, commands, verified=True)
    if outcome.how:
        yield Suggestion(outcome.how, build.commands(python, under), verified=True)


def _of_outcome(
    outcome: Outcome, fired: Mapping[str, bool], suggestions: tuple[Suggestion, ...], build: Build
) -> Iterator[Trace]:
    origin, change = outcome.origin, outcome.change
    rules = [rule for rule in change.rules if rule in fired]
    source = "comes from" if outcome.how else "may come from"
    evidence: tuple[str, ...] = (f"{change.setting} {source} {origin.words}",) if origin else ()
    evidence += (change.remark,) if change.remark and suggestions else ()
    place = (origin.file, origin.line, origin.variable) if origin else ("", 0, "")
    cures = (outcome.run_options, dict(build.overrides) if build.is_made_by_make else {}, dict(build.environ))
    return (
        Trace(rule, fired[rule], evidence, suggestions, *place, *cures) for rule in rules if evidence or suggestions
    )


def _of_submodules(project: ProjectBuild, fired: Mapping[str, bool]) -> Iterator[Trace]:
    paths = re.findall(r"(?m)^\s*path\s*=\s*(.*\S)", read_if_present(os.path.join(project.path, ".gitmodules")))
    empty = [path for path in paths if not next(os.walk(os.path.join(project.path, path)), ("", [], []))[2]]
    suggestion = Suggestion("fetch the submodules", (("git", "submodule", "update", "--init", "--recursive"),))
    for rule in (rule for rule in _WANTING_FILES if empty and rule in fired):
        yield Trace(rule, fired[rule], (f"these submodules are empty: {', '.join(empty)}",), (suggestion,))
