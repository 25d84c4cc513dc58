"""From facts to a report: findings, and the plan that follows from them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpudoctor.model.facts import USABLE, Attempt, Facts
from gpudoctor.model.match import RuleMatch
from gpudoctor.model.options import Options
from gpudoctor.model.results import SEVERITIES, Finding, Plan, Remedy, Report
from gpudoctor.plan.configure import configure
from gpudoctor.rules.book import Rule, RuleBook
from gpudoctor.rules.conditions import FactValues, fill, first_holding, generic
from gpudoctor.rules.evaluate import evaluate_rules
from gpudoctor.rules.remedies import describe_attempt, is_verified, remedies_for
from gpudoctor.rules.values import fact_values

# An error about one of these means that nothing can be built.
_BUILD_SUBJECTS = ("system", "toolkit", "host", "arch")


def judge(facts: Facts, options: Options, book: RuleBook, raised: Mapping[str, RuleMatch] | None = None) -> Report:
    """`raised` holds hits that the operator suite found."""
    view = fact_values(facts)
    fired = evaluate_rules(facts, options, book) | dict(raised or {})
    verified = [attempt for attempt in facts.attempts if is_verified(attempt, facts, fired, options, book)]
    active = {name: hit for name, hit in fired.items() if name not in options.waivers}
    findings = [
        _under_policy(make_finding(book.rules[name], hit, view, [a for a in verified if a.rule == name]), options)
        for name, hit in active.items()
    ]
    findings += [
        Finding(
            fix.attempt.rule,
            "info",
            f"Fixed in the plan: {fix.problem}",
            (),
            (Remedy(describe_attempt(fix.attempt), True),),
        )
        for fix in facts.fixes
    ]
    findings.sort(key=lambda finding: (SEVERITIES.index(finding.severity), finding.exposure))
    failing = SEVERITIES[: SEVERITIES.index(options.fail_on) + 1]
    plan = _plan(facts, options, book, findings, active, verified)
    return Report(
        ok=plan is not None and not any(finding.severity in failing for finding in findings),
        facts=facts,
        plan=plan,
        findings=tuple(findings),
        notes=tuple(_weighed(rule, view) for rule in book.rules.values() if _was_weighed(rule, fired, view)),
        waived={name: options.waivers[name] for name in fired if name in options.waivers},
    )


def make_finding(rule: Rule, hit: RuleMatch, facts: FactValues, verified: Sequence[Attempt] = ()) -> Finding:
    view = {**{key: (value,) for key, value in hit.values.items() if value}, **{k: v for k, v in facts.items() if v}}
    applies = " and keeps Release" if hit.forbids_release else ""
    proven = [
        Remedy(describe_attempt(attempt) + (f" (--fix applies it{applies})" if index == 0 else ""), verified=True)
        for index, attempt in enumerate(verified)
    ]
    return Finding(
        id=rule.id,
        severity=hit.severity or rule.severity,
        title=hit.title or fill(rule.title, view) or generic(rule.title),
        evidence=hit.evidence,
        remedies=(*proven, *remedies_for(rule, view)),
        sources=rule.sources,
        cause=rule.cause,
        subject=rule.subject,
        forbids_release=hit.forbids_release,
        exposure=rule.exposure and not hit.forbids_release,
    )


def _under_policy(finding: Finding, options: Options) -> Finding:
    if not finding.forbids_release:
        return finding
    if options.build_type == "release":
        way_out = Remedy(f"use --build-type auto for a Debug build, or take the risk with --ignore {finding.id}")
        return replace(finding, severity="error", remedies=(*finding.remedies, way_out))
    # Under `auto`, Debug is the answer to it, whatever the rule's own severity.
    return replace(finding, severity="info" if options.build_type == "debug" else "warning")


def _plan(
    facts: Facts,
    options: Options,
    book: RuleBook,
    findings: Sequence[Finding],
    hits: Mapping[str, RuleMatch],
    verified: Sequence[Attempt],
) -> Plan | None:
    errors = [finding for finding in findings if finding.severity == "error"]
    if any(finding.subject in _BUILD_SUBJECTS or finding.forbids_release for finding in errors):
        return None
    if facts.host.state not in USABLE or not (options.cpu_only or facts.toolkit.state in USABLE):
        return None
    forbidding = [finding.id for finding in findings if finding.forbids_release]
    if not forbidding:
        return configure(facts, "Debug" if options.build_type == "debug" else "Release")
    cures = [next((a for a in verified if a.rule == name and not a.host), None) for name in forbidding]
    device_side = any(hits[name].values.get("side", book.rules[name].side) == "device" for name in forbidding)
    plan = configure(facts, "Debug", device_debug=device_side, cures=[cure for cure in cures if cure])
    return replace(plan, forced_by=tuple(forbidding)) if options.build_type == "auto" else plan


def _was_weighed(rule: Rule, fired: Mapping[str, RuleMatch], view: FactValues) -> bool:
    return bool(rule.not_applied) and rule.id not in fired and first_holding(rule.conservative, view) is not None


def _weighed(rule: Rule, view: FactValues) -> str:
    return f"{rule.id} does not apply: {fill(rule.not_applied, view) or generic(rule.not_applied)}"
