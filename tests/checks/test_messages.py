"""Every signature is found in its examples, and in none of its near misses."""

from pathlib import Path

import pytest

from gpudoctor.commands.explain.flow import explain_log
from gpudoctor.logs.phrases import parse_phrase
from gpudoctor.logs.recognise import find_in_output
from gpudoctor.rules.book import bundled
from gpudoctor.rules.causes import root_cause_first

RULES = [rule for rule in bundled().rules.values() if rule.messages]
each_rule = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.id)


def causes(text):
    Path("log").write_text(text)
    return [finding.id for finding in explain_log("log", bundled()).findings]


@each_rule
def test_examples_name_the_rule_and_near_misses_name_none(rule):
    for signature in rule.messages:
        assert signature.examples and signature.counter_examples
        for example in signature.examples:
            assert causes(example) == [rule.id], example
        for near_miss in signature.counter_examples:
            assert causes(near_miss) == [], near_miss


@each_rule
def test_each_phrase_is_in_an_example_or_is_plain_text_that_names_the_rule(rule):
    for signature in rule.messages:
        for text in signature.phrases:
            if not any(any(parse_phrase(text).matches(example.lower())) for example in signature.examples):
                assert " .." not in text and "{" not in text, text
                first, *_ = root_cause_first(find_in_output(text, RULES), bundled())
                assert first.rule == rule.id, text
