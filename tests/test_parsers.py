"""Seeded property tests: each parser round-trips what is valid, and refuses the rest with a UsageError."""

import contextlib
import json
import shlex
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpudoctor.logs.prefilter import LiteralPrefilter
from gpudoctor.model.errors import UsageError
from gpudoctor.model.options import Options
from gpudoctor.model.text import printable
from gpudoctor.probe.toolkit import parse_dry_run, parse_host_limits
from gpudoctor.report.formats import json as json_format
from gpudoctor.report.formats import markdown
from gpudoctor.rules.book import bundled
from gpudoctor.toolchain import archs, flags, versions
from gpudoctor.workflows.bisect.search import smallest
from gpudoctor.workflows.check import rejudge
from gpudoctor.workflows.config import Config, load_project
from gpudoctor.workflows.explain import explain_log
from gpudoctor.workflows.saved import compare, load_report
from machines import failing, machine, verdict

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
some_arch = st.tuples(
    st.integers(10, 199), st.sampled_from(["", "a", "f"]), st.sampled_from([(1, 1), (1, 0), (0, 1)])
).map(lambda parts: archs.Arch(parts[0], parts[1], *map(bool, parts[2])))
some_value = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=3,
)


@seeded
@given(st.lists(st.integers(0, 999), min_size=1, max_size=4), st.lists(st.integers(0, 999), min_size=1, max_size=4))
def test_versions_compare_as_numbers(a, b):
    left, right = (".".join(map(str, parts)) for parts in (a, b))
    assert versions.numbers(versions.parse_version(f" V{left} ")) == tuple(a)
    assert versions.within(left, f">={right}") == ([*a, 0, 0, 0][:4] >= [*b, 0, 0, 0][:4])


@seeded
@given(some_arch)
def test_architectures_survive_every_spelling(arch):
    assert archs.parse_arch(arch.cmake) == arch
    assert archs.parse_list(flags.arch_words(arch.gencode)) == (arch.cmake,)
    assert archs.parse_arch(arch.torch) == arch._replace(machine_code=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("8.6+PTX; 7.5", ("75-real", "86")),
        ("SM_90A,compute_80", ("80-virtual", "90a")),
        ("70-real 70-virtual", ("70",)),
        ("Turing", ("75",)),
        ("12.0 all-major", ("all-major", "120-real")),
    ],
)
def test_architecture_lists(text, expected):
    assert archs.parse_list(text) == expected


@seeded
@given(st.text(max_size=30) | st.text("0189.;+-afsm_PTX'\" \\", max_size=12))
def test_text_parsers_answer_or_refuse(text):
    with contextlib.suppress(UsageError):
        assert versions.is_version(versions.parse_version(text))
    with contextlib.suppress(UsageError):
        assert archs.parse_list(" ".join(archs.parse_list(text))) == archs.parse_list(text)
    with contextlib.suppress(UsageError):
        assert flags.flatten(flags.options(flags.split(text, "x"))) == tuple(shlex.split(text))
    assert all(parse_dry_run(f"#$ {text}").commands)


@seeded
@given(st.lists(st.text("ab-=, '\"$", min_size=1, max_size=8), max_size=5))
def test_host_flags_survive_xcompiler(words):
    assert flags.host_part(flags.behind_xcompiler(words)) == tuple(words)


@seeded
@given(*[st.lists(st.sampled_from(["-O2", "-g", "-DX", "-Xcompiler -O2", "-I a"]), max_size=5).map(" ".join)] * 2)
def test_adding_flags_twice_changes_nothing_and_loses_nothing(own, extra):
    once = flags.append_once(own.split(), extra.split())
    assert flags.append_once(once, extra.split()) == once
    assert set(flags.options(once)) == set(flags.options(f"{own} {extra}".split()))


def test_host_limits_come_from_the_last_condition_and_not_its_message():
    header = """
#if __GNUC__ > 12

#error -- unsupported GNU version! later than 99
#if (__clang_major__ >= 12) || (__clang_major__ < 3)
#error -- unsupported HOS clang version!
#if (__clang_major__ >= 17) || (__clang_major__ < 3)
#error -- unsupported clang version! clang version must be less than 16
"""
    assert (parse_host_limits(header), parse_host_limits("")) == ((12, 16), (None, None))


def _leaves(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _leaves(node[key])


@settings(seeded, max_examples=400)
@given(st.integers(0, 10_000), some_value)
def test_a_damaged_report_is_judged_or_refused(position, value):
    facts = machine(
        trials=failing("stdlib", "error"), request={"archs": ("80",), "std": 17}, python={"torch_cuda": "12.1"}
    )
    document = json.loads(json_format.render(verdict(facts), False))
    leaves = list(_leaves(document["facts"]))
    node, key = leaves[position % len(leaves)]
    node[key] = value
    path = Path("report.json")
    path.write_text(json.dumps(document))
    with contextlib.suppress(UsageError):
        assert markdown.render(rejudge(load_report(path).facts, Options(), bundled()), False)
        assert compare(path, path).differences == ()


@seeded
@given(st.sampled_from(list(Config.__annotations__)), some_value)
def test_a_damaged_config_is_read_or_refused(key, value):
    Path("gpudoctor.toml").write_text(f"{key} = {json.dumps(value, separators=(',', '='))}")
    with contextlib.suppress(UsageError):
        assert load_project()[0].timeout > 0


@settings(seeded, max_examples=40)
@given(st.binary(max_size=200), st.binary(max_size=200))
def test_a_fault_is_found_amid_any_bytes(before, after):
    Path("log").write_bytes(
        b"start " + before + b"\n\nnvcc fatal : Unsupported gpu architecture 'compute_35'\n" + after
    )
    (finding,) = explain_log("log", bundled()).findings
    assert finding.id == "arch-unsupported"
    assert all(printable(line) == line for line in finding.evidence)


@seeded
@given(st.binary(max_size=30), st.binary(min_size=1, max_size=60), st.binary(max_size=30))
def test_the_sieve_never_drops_a_literal_that_is_there(before, literal, after):
    assert LiteralPrefilter([literal]).possible(before + literal + after) == [True]


@seeded
@given(st.sets(st.integers(0, 99), min_size=1, max_size=3))
def test_the_smallest_cure_is_found(needed):
    assert set(smallest(range(100), lambda chosen: needed <= set(chosen))) == needed
