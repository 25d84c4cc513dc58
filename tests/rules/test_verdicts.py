"""No rule book, however it is written, can make a failure vanish."""

import os
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from gpudoctor.engine.judge import judge
from gpudoctor.logs.recognise import LogMatch
from gpudoctor.model.facts import Outcome
from gpudoctor.model.options import Options
from gpudoctor.model.rule import Rule, RuleBook, Trial
from gpudoctor.rules.book import bundled
from gpudoctor.rules.causes import root_cause_first
from gpudoctor.rules.evaluate import evaluate_rules
from support import seeded
from support.machines import HEALTHY, failing, machine, severities

OURS = ["a", "b", "c", "d"]
CATCH_ALLS = ["trial-failed", "tool-timeout"]
TRIALS = ["stdlib", "heavy", "mine"]
HOLDS, DOES_NOT_HOLD = ({"gcc": ">5"},), ({"gcc": "<5"},)


def some_rule(name):
    return st.builds(
        Rule,
        id=st.just(name),
        title=st.just("t"),
        severity=st.sampled_from(["error", "warning", "info"]),
        subject=st.sampled_from(["host", "gpu"]),
        when=st.sampled_from([(), HOLDS, DOES_NOT_HOLD]),
        trial=st.sampled_from(["", *TRIALS]),
        log=st.sampled_from([(), ("first phrase",), ("second phrase",)]),
        supersedes=st.lists(st.sampled_from(OURS + CATCH_ALLS), max_size=3).map(tuple),
        forbids_release=st.sampled_from([None, True, False]),
        blocks_gpu=st.booleans(),
    )


def some_outcomes(trial):
    statuses = st.sampled_from(["passed", "build-failed", "run-failed", "timeout"])
    output = st.sampled_from(["error: odd", "first phrase", "second phrase\nfirst phrase"])
    outcomes = [
        st.builds(Outcome, st.just(trial), st.just(build_type), statuses, output, device=st.sampled_from([None, 0, 1]))
        for build_type in ("Release", "Release", "Debug")
    ]
    return st.tuples(*outcomes).flatmap(lambda all_three: st.sampled_from([all_three[:1], all_three]))


@st.composite
def situations(draw):
    rules = {name: bundled().rules[name] for name in CATCH_ALLS} | {name: draw(some_rule(name)) for name in OURS}
    mine = Trial(
        "mine", "mine.cpp", draw(st.sampled_from(["run", "compile"])), draw(st.sampled_from(["error", "warning"]))
    )
    options = Options(
        build_type=draw(st.sampled_from(["auto", "release", "debug"])),
        fail_on=draw(st.sampled_from(["error", "warning"])),
        require_gpu=draw(st.booleans()),
        waivers=dict.fromkeys(draw(st.sets(st.sampled_from(OURS + CATCH_ALLS), max_size=2)), "why"),
    )
    facts = replace(HEALTHY, trials=tuple(outcome for trial in TRIALS for outcome in draw(some_outcomes(trial))))
    return facts, options, RuleBook(rules, {**bundled().trials, "mine": mine})


@settings(seeded, max_examples=int(os.environ.get("GPUDOCTOR_EXAMPLES", 150)))
@given(situations())
def test_every_failed_trial_ends_in_a_finding_or_a_waiver_of_its_own_rule(situation):
    facts, options, book = situation
    report = judge(facts, options, book)
    in_findings = {trial for finding in report.findings for trial in finding.trials}
    # A waiver counts only for the trials that fire its rule directly, with no other rule or trial to hide behind.
    for trial in {outcome.trial for outcome in facts.trials if outcome.failed} - in_findings:
        alone = replace(facts, trials=tuple(outcome for outcome in facts.trials if outcome.trial == trial))
        fired = evaluate_rules(alone, options, book)
        owners = {name for name, match in fired.items() if trial in match.trials}
        assert owners and owners <= set(report.waived)


@settings(seeded, max_examples=int(os.environ.get("GPUDOCTOR_EXAMPLES", 150)))
@given(situations())
def test_superseding_shortens_the_report_and_never_makes_the_verdict_milder(situation):
    facts, options, book = situation
    # With two phrases in one output, `supersedes` also chooses which rule the trial is given to.
    facts = replace(facts, trials=tuple(replace(o, output=o.output.partition("\n")[0]) for o in facts.trials))
    rules = {name: rule if name in "ab" else replace(rule, log=()) for name, rule in book.rules.items()}
    rules["b"] = replace(rules["b"], log=() if rules["a"].log else rules["b"].log)
    with_them = judge(facts, options, RuleBook(rules, book.trials))
    without = judge(facts, options, RuleBook({n: replace(r, supersedes=()) for n, r in rules.items()}, book.trials))
    assert with_them.ok <= without.ok
    if with_them.ok:
        assert with_them.plan == without.plan


@seeded
@given(st.tuples(*map(some_rule, OURS)), st.sets(st.sampled_from(OURS), min_size=1))
def test_a_log_with_a_fault_in_it_always_has_a_root_cause(rules, found):
    matches = [LogMatch(False, line, name, ("text",), {}) for line, name in enumerate(sorted(found))]
    assert root_cause_first(matches, RuleBook({rule.id: rule for rule in rules}, {}))


def test_a_trial_that_fails_on_one_gpu_of_two_is_reported():
    second = Outcome("stdlib", "Release", "run-failed", "GPU 1: error: half of 7 came back as 0", True, device=1)
    assert severities(machine(trials=failing("stdlib", "", "passed", second))) == {"trial-failed": "error"}


def test_a_rule_that_forbids_release_cannot_soften_a_trial_that_does_not_build():
    rule = Rule("ours", "t", when=HOLDS, forbids_release=True, log=("first phrase",))
    book = RuleBook({**bundled().rules, "ours": rule}, bundled().trials)
    assert not judge(machine(trials=failing("stdlib", "first phrase")), Options(), book).ok


@settings(seeded, max_examples=int(os.environ.get("GPUDOCTOR_EXAMPLES", 150)))
@given(situations())
def test_no_other_rule_or_its_waiver_can_excuse_a_trial_that_its_own_rule_calls_an_error(situation):
    facts, options, book = situation
    own = Rule("own", "t", severity="error", trial="mine", forbids_release=False)
    outcomes = [o for o in facts.trials if o.trial != "mine"]
    outcomes.append(Outcome("mine", "Release", "run-failed", "second phrase\nfirst phrase"))
    report = judge(replace(facts, trials=tuple(outcomes)), options, RuleBook({**book.rules, "own": own}, book.trials))
    assert not report.ok
