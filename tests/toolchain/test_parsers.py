"""Seeded property tests: each parser round-trips what is valid, and refuses the rest with a UsageError."""

import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpudoctor.commands.bisect.search import smallest
from gpudoctor.commands.diff.flow import compare
from gpudoctor.commands.explain.flow import explain_log
from gpudoctor.commands.explain.prefilter import LiteralPrefilter
from gpudoctor.engine.check import rejudge
from gpudoctor.engine.config import KEYS, load_project
from gpudoctor.engine.saved import load_report
from gpudoctor.model.errors import UsageError
from gpudoctor.model.options import Options
from gpudoctor.model.text import printable
from gpudoctor.probe.toolkit import parse_dry_run, parse_host_limits
from gpudoctor.report.formats import Reporter
from gpudoctor.report.machine import outline
from gpudoctor.rules.book import bundled
from gpudoctor.toolchain import archs, gencode, versions
from gpudoctor.toolchain.call import CompilerCall
from support import seeded
from support.machines import failing, machine, verdict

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
    assert gencode.archs_of(gencode.adding_archs(CompilerCall("nvcc"), [arch])) == (arch,)
    for_torch = arch._replace(number=86, variant="") if arch.number == 88 else arch
    assert archs.parse_arch(arch.torch) == for_torch._replace(machine_code=True, variant=for_torch.variant.rstrip("f"))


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
    assert all(parse_dry_run(f"#$ {text}").commands)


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


def _document():
    facts = machine(
        trials=failing("stdlib", "error"), request={"archs": ("80",), "std": 17}, python={"torch_cuda": "12.1"}
    )
    return json.loads(Reporter("json", outline).render(verdict(facts), False))


def _judge_saved(document):
    path = Path("report.json")
    path.write_text(json.dumps(document))
    assert compare(path, path).differences == ()
    return Reporter("markdown", outline).render(rejudge(load_report(path).facts, Options(), bundled()), False)


@settings(seeded, max_examples=400)
@given(st.integers(0, 10_000), some_value)
def test_a_damaged_report_is_judged_or_refused(position, value):
    document = _document()
    leaves = list(_leaves(document["facts"]))
    node, key = leaves[position % len(leaves)]
    node[key] = value
    try:
        assert "Toolkit" in _judge_saved(document)
    except UsageError as error:
        assert str(error).startswith("report.json")


def test_a_report_is_refused_only_for_a_value_of_the_wrong_type():
    assert "trial-failed" in _judge_saved(_document())
    for position, (node, key) in enumerate(_leaves(_document()["facts"])):
        if type(node[key]) in (int, bool):
            right, wrong = _document(), _document()
            for document, value in ((right, type(node[key])(1)), (wrong, "many")):
                parent, name = list(_leaves(document["facts"]))[position]
                parent[name] = value
            assert "Toolkit" in _judge_saved(right)
            with pytest.raises(UsageError, match="must be"):
                _judge_saved(wrong)


# What each key takes, where that is not plain text.
GOOD_VALUES = {
    **dict.fromkeys(["fix", "require_gpu", "no_cache"], True),
    **dict.fromkeys(["waiver", "rule", "trial"], ()),
    "build_type": "debug",
    "policy": "conservative",
    "fail_on": "warning",
    "timeout": 5,
    "schema": 1,
    "ignore": ["fast-math"],
    "enforce": ["gcc-ivopts"],
}


def _load(key, value):
    Path("gpudoctor.toml").write_text(f"{key} = {json.dumps(value, separators=(',', '='))}")
    return load_project(None, pytest.fail)[0]


@pytest.mark.parametrize("key", KEYS)
def test_each_config_key_takes_a_good_value_and_refuses_a_bad_one(key):
    changes_nothing = key in ("schema", "waiver", "rule", "trial")
    assert (_load(key, GOOD_VALUES.get(key, "17")) == Options()) == changes_nothing
    with pytest.raises(UsageError, match=key):
        _load(key, {"no": {}})


@seeded
@given(st.sampled_from(KEYS), some_value)
def test_a_damaged_config_is_read_or_refused(key, value):
    try:
        assert _load(key, value).timeout > 0
    except UsageError as error:
        assert "gpudoctor.toml" in str(error)


@settings(seeded, max_examples=40)
@given(st.binary(max_size=200), st.binary(max_size=200))
def test_a_fault_is_found_in_a_log_with_any_bytes_around_it(before, after):
    fault = b"\n\nnvcc fatal : Unsupported gpu architecture 'compute_35'\n"
    Path("log").write_bytes(b"[ 1%] Building k.cu.o\n" * 1000 + before + fault + after)
    (finding,) = explain_log("log", bundled()).findings
    assert finding.id == "arch-unsupported"
    assert all(printable(line) == line for line in finding.evidence)


@seeded
@given(st.binary(max_size=30), st.binary(min_size=1, max_size=60), st.binary(max_size=30))
def test_the_prefilter_never_drops_a_literal_that_is_there(before, literal, after):
    assert LiteralPrefilter([literal]).possible(before + literal + after) == [True]


def test_the_prefilter_rules_out_the_literals_that_are_not_there():
    there, missing = b"unsupportedgpuarchitecture", [b"nokernelimageisavailable", b"ciccnotfound"]
    text = b"".join(b"compilingfile%dwithoutanyerror" % number for number in range(10_000)) + there
    assert LiteralPrefilter([there, *missing]).possible(text) == [True, False, False]


@seeded
@given(st.sets(st.integers(0, 99), min_size=1, max_size=3))
def test_the_smallest_cure_is_found(needed):
    assert set(smallest(range(100), lambda chosen: needed <= set(chosen))) == needed
