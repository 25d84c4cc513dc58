"""What Markdown and the terminal may show."""

import json
import socket
from pathlib import Path

import pytest

from gpudoctor.model.facts import Selector
from gpudoctor.report.formats import Reporter
from gpudoctor.report.machine import outline
from support import REPOSITORY, as_json, gpudoctor
from support.machines import failing, machine, save, verdict

SAVED = REPOSITORY / "tests/saved"


def test_markdown_hides_home_folders_and_the_host_name(monkeypatch):
    monkeypatch.setenv("HOME", "/data/people/kim")
    monkeypatch.setattr(socket, "gethostname", lambda: "node17.lab.example")
    facts = machine(
        environment={"LD_LIBRARY_PATH": "/home/lee/lib:/data/people/kim/x:/net/node17/lib", "CXXFLAGS": "-I/root/inc"},
        toolkit={"selectors": (Selector("CUDA_HOME", "/home/lee/cuda"),)},
    )
    text = Reporter("markdown", outline).render(verdict(facts), False)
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


def test_a_debug_fallback_ends_with_what_it_costs_and_the_way_out():
    last = gpudoctor("check", "--from", SAVED / "report-1.json").out.splitlines()[-1]
    assert last == "Next: `gpudoctor repair` keeps Release, which runs several times faster."


def test_a_report_of_the_first_release_gives_the_same_plan():
    stored = json.loads((SAVED / "report-1.json").read_text())
    plan = as_json("check", "--from", SAVED / "report-1.json").plan
    assert {key: plan[key] for key in stored["plan"]} == stored["plan"]
    stored["facts"]["host"]["found_by"] = "--host-compiler"
    stored["facts"]["request"] |= {"archs": ["80"], "archs_from": "--arch"}
    Path("named.json").write_text(json.dumps(stored))
    plan = as_json("check", "--from", "named.json").plan
    assert (plan["host_compiler"], plan["archs_chosen"]) == ("/usr/bin/gcc", True)
