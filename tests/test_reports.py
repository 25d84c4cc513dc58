"""Saved reports, `diff`, and what Markdown and the terminal may show."""

import json
import socket
from pathlib import Path

import pytest

from gpudoctor.model.facts import Selector
from gpudoctor.model.records import to_data
from gpudoctor.report.formats import json as json_format
from gpudoctor.report.formats import markdown
from gpudoctor.workflows.saved import load_report
from machines import HEALTHY, failing, machine, verdict
from support import REPOSITORY, as_json, gpudoctor

SAVED = REPOSITORY / "tests/saved"


def save(name, facts, encoding="utf-8"):
    Path(name).write_text(json_format.render(verdict(facts), False), encoding=encoding)
    return name


def contains(whole, part):
    if isinstance(part, dict):
        return all(contains(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


@pytest.mark.parametrize("path", sorted(SAVED.glob("report-*.json")), ids=lambda path: path.name)
def test_reports_of_every_released_schema_open_whole(path):
    stored = json.loads(path.read_text())
    assert contains(to_data(load_report(path).facts), stored["facts"])
    assert as_json("check", "--from", path).plan["build_type"] == stored["plan"]["build_type"]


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


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "not valid JSON"),
        ("[1]", "not a report"),
        ('{"schema": 9, "facts": {}}', "upgrade gpudoctor"),
        ('{"schema": 1, "facts": {"system": 3}}', "report.facts.system must be a table"),
        ("[" * 200_000, "nested too deeply"),
        (" " * 2**25, "larger than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_report_is_refused_with_its_cause(content, words):
    Path("bad.json").write_text(content)
    run = gpudoctor("check", "--from", "bad.json")
    assert run.code == 2
    assert words in run.err


def test_markdown_hides_home_folders_and_the_host_name(monkeypatch):
    monkeypatch.setenv("HOME", "/data/people/kim")
    monkeypatch.setattr(socket, "gethostname", lambda: "node17.lab.example")
    facts = machine(
        environment={"LD_LIBRARY_PATH": "/home/lee/lib:/data/people/kim/x:/net/node17/lib", "CXXFLAGS": "-I/root/inc"},
        toolkit={"selectors": (Selector("CUDA_HOME", "/home/lee/cuda"),)},
    )
    text = markdown.render(verdict(facts), False)
    assert not any(secret in text for secret in ("lee", "kim", "node17", "/root"))
    assert "~/cuda" in text


@pytest.mark.parametrize("output", ["text", "markdown"])
def test_escape_sequences_and_markup_stay_text(output):
    hostile = "error: \x1b[2J\x1b]0;title\x07\x9b1m\u202e<img src=x> | a"
    save("r.json", machine(trials=failing("stdlib", hostile), host={"found_by": hostile}))
    shown = gpudoctor("check", "--from", "r.json", "--format", output).out
    assert "img src" in shown
    assert not set(shown) & set("\x1b\x07\x9b\u202e")
    assert output == "text" or " <img" not in shown


def test_a_healthy_machine_is_quiet_until_it_is_asked():
    healthy = save("r.json", machine(toolkit={"version": "13.0.88"}, driver={"cuda": "13.0"}))
    short, full = (gpudoctor("check", "--from", healthy, *more).out for more in ([], ["-v"]))
    assert len(short.splitlines()) <= 9 and "does not apply" not in short and "Debug" not in short
    assert "gcc-release-segfault does not apply" in full


@pytest.mark.parametrize(
    ("options", "way_out"), [([], "--fix keeps Release"), (["--policy=conservative"], "No fix that keeps Release")]
)
def test_a_debug_fallback_says_what_it_costs_and_whether_fix_avoids_it(options, way_out):
    assert f"3 to 8 times slower. {way_out}" in gpudoctor("check", "--from", SAVED / "report-1.json", *options).out


def test_a_report_of_the_first_release_gives_the_same_plan():
    stored = json.loads((SAVED / "report-1.json").read_text())
    plan = as_json("check", "--from", SAVED / "report-1.json").plan
    assert {key: plan[key] for key in stored["plan"]} == stored["plan"]
    stored["facts"]["host"]["found_by"] = "--host-compiler"
    stored["facts"]["request"] |= {"archs": ["80"], "archs_from": "--arch"}
    Path("named.json").write_text(json.dumps(stored))
    plan = as_json("check", "--from", "named.json").plan
    assert (plan["host_compiler"], plan["archs_chosen"]) == ("/usr/bin/gcc", True)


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
