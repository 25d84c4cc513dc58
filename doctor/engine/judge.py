"""From facts to a report: the findings, and the plan that follows from them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpudoctor.checks.values import fact_values
from gpudoctor.model.facts import USABLE, Attempt, Facts
from gpudoctor.model.options import Options
from gpudoctor.model.report import SEVERITIES, CaseResult, Finding, Plan, Report, failing
from gpudoctor.model.rule import RuleBook, RuleMatch
from gpudoctor.plan.configure import configure
from gpudoctor.rules.evaluate import evaluate_rules
from gpudoctor.rules.findings import fixed_finding, linked_findings, make_findings, rules_not_applied
from gpudoctor.rules.miscompiles import judged_jit_compilers, summaries
from gpudoctor.rules.remedies import is_verified

# An error about one of these means that nothing can be built.
_BUILD_SUBJECTS = ("system", "toolkit", "host", "arch")


def judge(facts: Facts, options: Options, book: RuleBook, cases: Sequence[CaseResult] = ()) -> Report:
    """The verdict on the facts, and on these results of the operator tests. It runs nothing."""
    values = fact_values(facts)
    fired = evaluate_rules(facts, options, book, cases)
    verified = [attempt for attempt in facts.attempts if is_verified(attempt, facts, fired, options, book)]
    made, waived = make_findings(fired.items(), values, options, book, verified, facts.libraries)
    active = {finding.id: fired[finding.id] for finding in made}
    findings = [*made, *map(fixed_finding, facts.fixes), *linked_findings(facts.libraries or {})]
    findings.sort(key=lambda finding: (SEVERITIES.index(finding.severity), finding.exposure))
    plan = _plan(facts, options, findings, active, verified)
    return Report(
        ok=plan is not None and not failing(findings, options.fail_on),
        facts=facts,
        plan=plan,
        findings=tuple(findings),
        notes=(*rules_not_applied(fired, book, values), *facts.request.overridden),
        waived=waived,
        miscompiles=tuple(summaries(active, facts, book, values)),
        jit_compilers=tuple(judged_jit_compilers(facts, book)),
    )


def _plan(
    facts: Facts,
    options: Options,
    findings: Sequence[Finding],
    matches: Mapping[str, RuleMatch],
    verified: Sequence[Attempt],
) -> Plan | None:
    errors = [finding for finding in findings if finding.severity == "error"]
    if any(finding.subject in _BUILD_SUBJECTS or finding.forbids_release for finding in errors):
        return None
    if facts.cut_short or facts.host.state not in USABLE or not (options.cpu_only or facts.toolkit.state in USABLE):
        return None
    forbidding = [finding.id for finding in findings if finding.forbids_release]
    if not forbidding:
        return replace(configure(facts, options.preferred_build_type), build_type_chosen=options.build_type != "auto")
    cures = [next((a for a in verified if a.rule == name and not a.host), None) for name in forbidding]
    device_side = any(matches[name].side == "device" for name in forbidding)
    plan = configure(facts, "Debug", device_debug=device_side, cures=[cure for cure in cures if cure])
    return replace(plan, forced_by=tuple(forbidding)) if options.build_type == "auto" else plan
