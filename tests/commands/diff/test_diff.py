"""`diff`."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from gpudoctor.commands.diff.flow import compare
from gpudoctor.model.facts import CMake, Driver, Library, Outcome, Toolkit
from gpudoctor.report.formats.json import document
from support import as_json, gpudoctor
from support.machines import HEALTHY, failing, machine, save, verdict


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_report_reads_the_same_however_it_was_saved(encoding):
    assert gpudoctor("diff", save("a.json", HEALTHY), save("b.json", HEALTHY, encoding)).code == 0


def test_diff_puts_causes_before_their_effects():
    other = machine(
        host={"version": "16.1.0", "path": "/opt/g++"}, trials=failing("stdlib", "unsupported GNU version! gcc")
    )
    run = as_json("diff", save("a.json", HEALTHY), save("b.json", other))
    keys = [change["key"] for change in run.json["differences"]]
    assert (run.code, keys[0], keys[-1]) == (1, "host.version", "host.path")
    assert keys.index("finding.host-compiler-unsupported") < keys.index("plan.build_type")


def test_diff_ignores_what_changes_from_run_to_run():
    busy = machine(gpus=(HEALTHY.gpus[0].__class__(0, "H100", 90, free_mib=5),), host={"fingerprint": "other"})
    assert gpudoctor("diff", save("a.json", HEALTHY), save("b.json", busy)).code == 0


def test_diff_sees_a_case_that_differs_or_is_missing():
    report = as_json("test", "--cpu-only", "-k", "sgd").json
    Path("a.json").write_text(json.dumps(report))
    changed, gone = report["cases"][0], report["cases"].pop()
    changed["status"] = "crashed"
    Path("b.json").write_text(json.dumps(report))
    run = as_json("diff", "a.json", "b.json")
    assert [(change["key"], change["a"], change["b"]) for change in run.json["differences"]] == [
        (f"case.{changed['id']}", "passed", "crashed"),
        (f"case.{gone['id']}", gone["status"], None),
    ]
    assert (run.code, "Cases" in gpudoctor("diff", "a.json", "b.json").out) == (1, True)


def difference(one, other, *, unrecorded=None):
    documents = [document(replace(verdict(machine()), facts=facts)) for facts in (one, other)]
    if unrecorded:
        del documents[1]["facts"]["system"][unrecorded]
    for name, data in zip("ab", documents, strict=True):
        Path(name).write_text(json.dumps(data))
    found = compare(Path("a"), Path("b"))
    return [change.key for change in found.differences], found.not_compared


def test_diff_blames_nothing_that_only_one_report_examined():
    full = replace(
        machine(system={"release": "12"}),
        libraries={"cublas": Library("13.0")},
        cmake=CMake("ok", version="4.0"),
        trials=(Outcome("ieee", "Release", "passed"),),
    )
    part = replace(full, toolkit=Toolkit(), driver=Driver(), gpus=(), libraries=None, cmake=CMake(), trials=())
    left_out = ("cmake", "driver", "gpus", "libraries", "some trials", "toolkit")
    assert difference(full, part) == difference(part, full) == ([], left_out)
    assert difference(full, full, unrecorded="release") == ([], ("system.release",))
    assumed = replace(full, toolkit=Toolkit("assumed", version="12.6"))
    assert difference(full, assumed)[0] == ["toolkit.state", "toolkit.version"]


def test_diff_still_blames_what_was_looked_for_and_is_not_there():
    full = replace(machine(), libraries={"cublas": Library("13.0")}, trials=(Outcome("ieee", "Release", "run-failed"),))
    keys, left_out = difference(full, replace(full, toolkit=Toolkit("absent"), libraries={}, trials=()))
    assert {"toolkit.version", "libraries.cublas.version", "trial.ieee"} <= set(keys) and not left_out


def test_diff_leaves_out_a_remark_on_what_the_other_report_did_not_examine():
    def keys(state):
        reports = [verdict(machine(gpus=(), driver={"state": each})) for each in ("absent", state)]
        return [change.key for change in compare(*map(Path, map(save_report, "ab", reports))).differences]

    def save_report(name, report):
        Path(name).write_text(json.dumps(document(report)))
        return name

    assert "finding.driver-missing" in keys("ok") and "finding.driver-missing" not in keys("unknown")
