"""`fleet compare`, and what `fleet check` does before it reaches a node. test_cluster.py has the real transports."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpudoctor.commands.fleet.answers import NOT_WAITED_FOR, Unanswered, read_answer
from gpudoctor.commands.fleet.compare import compare
from gpudoctor.commands.fleet.node_sets import fold
from gpudoctor.commands.fleet.slurm import Slurm
from gpudoctor.model.facts import Gpu
from gpudoctor.model.report import CaseResult
from gpudoctor.report.formats import Reporter
from gpudoctor.report.machine import outline
from support import REPOSITORY, as_json, first_on_path, gpudoctor, script, seeded
from support.machines import machine, verdict

node_sets = pytest.importorskip("ClusterShell.NodeSet")
OTHER_GCC = {"host": {"version": "13.4.0"}}
UUID = "GPU-0badf00d-1111-2222-3333-4444555566"


def report(number=0, *, digests=None, given="in", status="passed", state=None, **changes):
    """A node with two GPUs. With `digests`, one for each GPU, it is a report of `test`."""
    gpus = tuple(Gpu(i, "H100", 90, 1000 + number, uuid=f"{UUID}{number}{i}", **(state or {})) for i in range(2))
    result = verdict(machine(**{"gpus": gpus, "system": {"hostname": f"host{number}"}, **changes}))
    if digests:
        case = CaseResult("mul[2]/gpu", "mul", "gpu", status, case="mul[2]", input_digest=given)
        cases = tuple(replace(case, id=f"{case.id}{i}", device=i, digest=digest) for i, digest in enumerate(digests))
        result = replace(result, cases=cases, ok=result.ok and status == "passed")
    return Reporter("json", outline).render(result, False)


def judged(*reports, baseline=None):
    answers = {f"n{number}": read_answer(text) for number, text in enumerate(reports, 1)}
    return compare(answers, baseline and read_answer(baseline))


def saved(*reports):
    Path("saved").mkdir(exist_ok=True)
    for number, text in enumerate(reports, 1):
        Path(f"saved/n{number}.json").write_bytes(text if isinstance(text, bytes) else text.encode())
    return "saved"


def test_passing_state_names_and_paths_are_no_difference():
    moved = report(2, toolkit={"path": "/opt/nvcc", "fingerprint": "x"}, environment={"CUDA_VISIBLE_DEVICES": "2,3"})
    run = gpudoctor("fleet", "compare", saved(report(0), report(1), moved))
    assert (run.code, run.out.splitlines()[0]) == (0, "The majority, 3 nodes: n[1-3]"), run
    assert gpudoctor("fleet", "compare", "saved", "--format=nodes").out == ""
    assert gpudoctor("diff", "saved/n1.json", "saved/n2.json").code == 0


def test_the_majority_stands_once_and_each_odd_group_starts_with_its_cause():
    lost = report(gpus=(Gpu(0, "H100", 90),))
    folder = saved(*[report()] * 3, report(**OTHER_GCC), report(**OTHER_GCC), lost, "")
    run = gpudoctor("fleet", "compare", folder)
    assert "n[4-5]: host compiler: gcc 13.4.0 (expected: gcc 14.3.0)" in run.out.splitlines(), run
    assert "n6: GPUs: 1 x H100 (9.0) (expected: 2 x H100 (9.0))" in run.out.splitlines()
    assert (run.code, run.out.count("nvcc")) == (1, 1)
    result = as_json("fleet compare", folder, "-w", "n[1-8]").json
    assert (result["schema"], result["ok"], result["odd"]) == (1, False, ["n4", "n5", "n6"])
    assert [why.partition(":")[0] for why in result["unanswered"].values()] == ["no report"] * 2
    assert gpudoctor("fleet", "compare", folder, "--format=nodes").out == "n7\n"
    assert gpudoctor("fleet", "compare", folder, "--format=line").out.count("\n") == 1


def test_a_tie_has_no_majority_and_a_baseline_decides():
    reports = (report(), report(), report(**OTHER_GCC), report(**OTHER_GCC), report(driver={"version": "620.2"}))
    tie = judged(*reports)
    assert (tie.ok, tie.standard, tie.odd, tie.bad) == (False, "none", ("n5",), ())
    assert "There is no majority" in gpudoctor("fleet", "compare", saved(*reports)).out
    run = as_json("fleet compare", "saved", "--baseline", "saved/n5.json")
    assert (run.json["groups"][0]["nodes"], run.json["odd"]) == (["n5"], ["n1", "n2", "n3", "n4"])
    assert judged(report(), baseline=report(**OTHER_GCC)).odd == ("n1",)
    assert judged(report(digests="aa"), baseline=report()).ok


def test_nodes_that_all_fail_alike_fail_and_a_sound_one_among_them_is_not_bad():
    broken = report(gpus=(), driver={"init_error": 802})
    assert (judged(broken, broken).ok, judged(broken, broken).bad) == (False, ("n1", "n2"))
    mixed = judged(broken, broken, report())
    assert (mixed.odd, mixed.bad) == (("n3",), ("n1", "n2"))
    run = gpudoctor("fleet", "compare", saved(report(), broken), "--baseline=saved/n2.json")
    assert run.code == 2 and "the report of a failure" in run.err


@pytest.mark.parametrize(
    ("majority", "bad"),
    [
        ({"state": {"ecc_errors": 1}, "digests": "aa"}, ("n1", "n2")),
        ({"gpus": ()}, ()),
        ({}, ()),
        ({"digests": "a"}, ()),
    ],
    ids=["sick", "no-gpu", "untested", "one-gpu-tested"],
)
def test_a_node_is_not_bad_for_being_better_than_the_majority(majority, bad):
    fleet = judged(report(**majority), report(**majority), report(digests="aa"))
    assert (fleet.ok, fleet.odd, fleet.bad) == (False, ("n3",), bad)


@pytest.mark.parametrize("other", [OTHER_GCC, {"driver": {"version": "620.2"}}, {"gpus": (Gpu(0, "A100", 80),)}])
def test_a_sound_node_that_only_differs_is_odd_and_not_bad(other):
    fleet = judged(report(), report(), report(**other))
    assert (fleet.ok, fleet.odd, fleet.bad) == (False, ("n3",), ())
    assert judged(report(**other), baseline=report()).bad == ()


@pytest.mark.parametrize(
    ("digests", "bad"),
    [
        (["aa", "bb"], ()),
        (["aa", "bb", "cc"], ()),
        (["ab"], ("n1",)),
        (["aa", "bb", "ab"], ("n3",)),
        (["aa", "aa", "bb", "bb", "cc"], ("n5",)),
        (["aa", "aa", "bb"], ("n3",)),
    ],
)
def test_after_a_draw_between_digests_only_a_node_that_must_be_wrong_is_bad(digests, bad):
    fleet = judged(*(report(number, digests=each) for number, each in enumerate(digests)))
    assert (fleet.ok, fleet.bad) == (False, bad)


@pytest.mark.parametrize(
    ("silence", "is_bad"),
    [
        (Unanswered("unreachable", "ssh: connect to host n2 port 22: No route to host"), True),
        (Unanswered("timed out", "it was reached, and gave no report in 300 s"), True),
        (Unanswered("no report", "it is empty"), True),
        (Unanswered("unreachable", "Slurm has it as down* (no power)"), False),
        (Unanswered("unreachable", "me@n2: Permission denied (publickey)."), False),
        (NOT_WAITED_FOR, False),
        *((Unanswered(reason), False) for reason in ("busy", "drained", "garbled", "no gpudoctor", "could not run")),
    ],
    ids=str,
)
def test_an_unanswered_node_is_bad_only_if_it_seems_dead_and_is_still_in_service(silence, is_bad):
    fleet = compare({"n1": read_answer(report()), "n2": silence})
    assert (fleet.ok, fleet.bad) == (False, ("n2",) if is_bad else ())


def test_slurms_states_tell_why_a_job_did_not_start(tmp_path, monkeypatch):
    states = {
        "unreachable": ["down", "down*", "down~", "idle*", "allocated*", "unknown*"],
        "drained": ["drained", "drained*", "draining*", "drained~", "fail*", "maint", "idle$", "mixed@", "reboot^"],
        "powered down": ["idle~", "idle#", "idle%", "idle!", "allocated#", "powering_down", "powered_down"],
        "invalid": ["inval"],
        "busy": ["allocated", "allocated+", "mixed-", "completing", "reserved", "idle"],
    }
    expected = {state: reason for reason, some in states.items() for state in some}
    script(tmp_path / "sinfo", "cat <<'END'\n" + "".join(f"{state}|{state}|none\n" for state in expected) + "END")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    silent = Slurm(300).why_not_started(dict.fromkeys(expected, Unanswered("busy", "Requested nodes are busy")))
    assert {state: each.reason for state, each in silent.items()} == expected
    assert compare({"n1": read_answer(report()), **silent}).bad == ("inval",)


def test_a_node_with_a_failed_remap_is_bad():
    assert judged(report(0), report(1), report(2, state={"remap_failed": True})).bad == ("n3",)


def test_no_node_is_bad_if_none_answers():
    run = gpudoctor("fleet", "compare", saved("Permission denied", "Permission denied"), "--format=nodes")
    assert (run.code, run.out) == (1, "") and "Permission denied" in run.err


def test_a_node_that_fails_under_a_stricter_policy_is_not_in_the_majority():
    strict = json.dumps(json.loads(report()) | {"ok": False})
    assert [[change.key for change in group.differences] for group in judged(report(), report(), strict).groups] == [
        [],
        ["verdict"],
    ]


def test_a_test_that_did_not_run_or_failed_is_a_difference():
    fleet = judged(*[report(digests="aa")] * 2, report(), report(digests="aa", status="failed"))
    assert [[change.b for change in group.differences] for group in fleet.groups] == [
        [],
        ["not run"],
        ["failed in mul"],
    ]
    partly = judged(*[report(digests="aa")] * 2, report(digests="a"))
    assert (partly.bad, partly.groups[1].differences[0].b) == ((), "passed, but ran on only 1 of 2 GPUs")
    assert (fleet.failed, fleet.groups[2].failed_cases[0].id) == (("n4",), "mul[2]/gpu0")


def test_one_wrong_bit_names_its_node_and_gpu_and_markdown_hides_the_uuid():
    folder = saved(report(1, digests="aa"), report(2, digests="ac"), report(3, digests="aa"))
    run = as_json("fleet compare", folder)
    finding = run.json["groups"][1]["findings"][0]
    assert (run.code, run.json["odd"], finding["id"]) == (1, ["n2"], "gpu-results-differ")
    assert finding["evidence"] == [f"GPU 1 ({UUID}21) differs in mul[2], with c where 5 of its like gave a"]
    markdown = gpudoctor("fleet", "compare", folder, "--format=markdown").out
    assert "GPU 1 (GPU-UUID)" in markdown and "0badf00d" not in markdown


def test_only_gpus_with_the_same_toolchain_and_inputs_have_to_agree():
    usual = [report(digests="aa")] * 2
    assert judged(*usual, report(digests="bb", given="other")).ok
    assert judged(*usual, report(digests="bb", toolkit={"version": "13.4.92"})).failed == ()
    assert judged(*usual, baseline=report(digests="bb")).failed == ("n1", "n2")
    alone = judged(report(digests="ab"))
    assert not alone.ok and ["not known" in line for line in alone.groups[0].findings[0].evidence] == [True, True]


def test_each_node_of_a_group_names_its_own_sick_gpu():
    fleet = judged(*[report()] * 3, report(4, state={"ecc_errors": 1}), report(5, state={"ecc_errors": 7}))
    assert (fleet.odd, fleet.groups[1].findings[0].id) == (("n4", "n5"), "gpu-ecc-errors")
    assert f"n5: GPU 0 ({UUID}50): 7 since the driver was loaded" in fleet.groups[1].findings[0].evidence


def test_a_late_or_busy_node_has_not_passed_and_a_busy_one_is_not_bad():
    full = json.loads(report(digests="aa", status="failed"))
    full["cases"] = [case | {"out_of_memory": True} for case in full["cases"]]
    fleet = judged(report(), report(cut_short="Running"), json.dumps(full))
    assert (fleet.ok, fleet.unanswered["n2"], fleet.bad) == (False, "timed out: Running", ("n2",))
    assert fleet.unanswered["n3"].startswith("busy") and [group.nodes for group in fleet.groups] == [("n1",)]
    assert judged(json.dumps(full)).groups == ()
    full["facts"]["host"]["version"] = "13.4.0"
    fleet = judged(report(), report(), json.dumps(full))
    assert (fleet.odd, fleet.bad, list(fleet.unanswered)) == (("n3",), (), ["n3"])


def test_reports_as_they_are_really_saved_and_those_of_the_first_release():
    text = report()
    forms = [
        text.encode("utf-16"),
        b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        json.dumps(json.loads(text), sort_keys=True),
        f"== CUDA {{banner}} ==\ngpudoctor: a note\n{text}\nlogout\n",
        report(**OTHER_GCC) + "\n" + text,
        f'banner\n{json.dumps(json.loads(text))}\n{{"level": "info"}}\n',
    ]
    assert gpudoctor("fleet", "compare", saved(text, *forms)).code == 0
    shutil.copy(REPOSITORY / "tests/saved/report-1.json", "saved/old.json")
    result = as_json("fleet compare", "saved").json
    assert (result["odd"], result["unanswered"]) == (["old"], {})


def test_many_reports_are_read_in_several_processes():
    result = as_json("fleet compare", saved(*[report()] * 149, report(**OTHER_GCC), "{")).json
    assert (len(result["groups"][0]["nodes"]), result["odd"], list(result["unanswered"])) == (149, ["n150"], ["n151"])


@pytest.mark.parametrize(
    "text", ["[]", "null", "{}", "ssh: no route", "[" * 10**5, report()[:-200], report() + report()[:-200]], ids=len
)
def test_what_is_no_whole_report_is_garbled(text):
    assert read_answer(text).reason == "garbled"


@seeded
@given(st.data())
def test_a_damaged_report_is_judged_or_garbled(data):
    document = node = json.loads(report(digests="aa", state={"ecc_errors": 1}))
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.booleans())):
            break
        node = node[key]
    node[key] = data.draw(st.sampled_from([None, 7, "x", [], [[]], {}, {"a": 1}, True]))
    answer = read_answer(json.dumps(document))
    fleet = compare({"a": answer, "b": read_answer(report(digests="aa"))})
    assert ("a" in fleet.unanswered) == isinstance(answer, Unanswered) and json.loads(
        Reporter("json", outline).render(fleet, False)
    )["groups"]


def test_names_from_files_stay_text():
    saved(report(), report())
    Path("saved/x\x1b[2J`y.json").write_text(report(**OTHER_GCC))
    os.mkfifo("saved/pipe.json")
    for form in ("text", "markdown", "line", "nodes"):
        run = gpudoctor("fleet", "compare", "saved", "--format", form)
        assert run.code == 1 and "\x1b" not in run.out + run.err and "pipe" in run.out + run.err


names = st.from_regex(r"(n|gpu-|r[12]n)0{0,2}[0-9]{1,2}(-ib|\.a1\.org)?|login", fullmatch=True)


@seeded
@given(st.sets(names, max_size=40), st.booleans())
def test_clustershell_expands_a_folded_set_to_the_same_nodes(nodes, for_slurm):
    assert set(node_sets.NodeSet(fold(nodes, for_slurm=for_slurm))) == nodes


def test_folding():
    assert (
        fold([f"gpu{n:03}" for n in (1, 2, 3, 9, 10, 99, 100)] + ["a9", "a10"])
        == "a[9-10],gpu[001-003,009-010,099-100]"
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["check"], "name the nodes"),
        (["check", "-w", "n[1-"], "-w"),
        (["check", "-w", "n[1-9999]x[1-9999]"], "more than 100,000"),
        (["check", "-w", "-oProxyCommand=x"], "not a node's name"),
        (["check", "-w", "a;b"], "not a node's name"),
        (["check", "-w", "../a"], "not a node's name"),
        (["check", "-w", "a", "--gres", "gpu:1"], "--via slurm"),
        (["check", "-w", "a", "--expect-gpu", "8"], "No such option"),
        (["check", "-w", "a", "--expect-gpus", "eight"], "eight"),
        (["test", "-w", "a", "--list"], "cannot be passed on"),
        (["check", "-w", "a", "--baseline", "/dev/null"], "cannot be the baseline"),
        (["compare", "nowhere"], "cannot read the folder nowhere"),
        (["compare", "."], "has no report"),
        (["compare", ".", "--format", "node"], "did you mean 'nodes'"),
    ],
)
def test_bad_usage_is_refused_before_any_node_is_asked(arguments, words, tmp_path):
    ssh = script(tmp_path / "bin/ssh", "touch asked")
    run = gpudoctor("fleet", *arguments, env={"PATH": first_on_path(ssh.parent)})
    assert run.code == 2 and words in run.err and not os.path.exists("asked"), run


def test_fan_out_is_bounded_options_are_passed_on_and_a_stale_report_does_not_count(tmp_path):
    Path("report").write_text(report())
    # Its last two arguments are the node and the command.
    body = """for word; do node=$command; command=$word; done; [ $node != n1 ] || exit 255
        mkdir $node; ls -d n? | wc -l >> at-once; sleep 0.3; rmdir $node; echo "$command" > command; cat report"""
    env = {"PATH": first_on_path(script(tmp_path / "bin/ssh", body).parent)}
    arguments = ["--flags", "-Xptxas -v", "-w", "n[1-7]", "--fanout=2", "--fix", "--save", saved(report())]
    run = as_json("fleet test", *arguments, env=env)
    assert (run.code, list(run.json["unanswered"]), max(Path("at-once").read_text().split())) == (1, ["n1"], "2"), run
    assert Path("command").read_text().endswith("--device=all --flags '-Xptxas -v' --fix\n")
    assert as_json("fleet compare", "saved").json == run.json and Path("saved/n1.json").read_text() == report()
