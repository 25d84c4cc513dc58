"""Passwords and tokens are masked in whatever is shown or saved, and nothing else is."""

import json
import re
import shlex
import time
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpudoctor.commands.diff.flow import compare
from gpudoctor.commands.env.formats import EXPORTS
from gpudoctor.commands.explain.flow import explain_log
from gpudoctor.commands.fleet import folder
from gpudoctor.commands.fuzz.reproducers import save
from gpudoctor.commands.test import junit
from gpudoctor.model.facts import Outcome
from gpudoctor.model.report import CaseResult
from gpudoctor.model.secrets import masked, masked_data, masked_slice
from gpudoctor.model.text import shorten
from gpudoctor.report.formats import Reporter
from gpudoctor.report.formats.json import document
from gpudoctor.report.machine import outline
from gpudoctor.rules.book import bundled
from support import gpudoctor, seeded
from support.machines import machine, verdict

SECRET = "s3cr3t" + "T0ken9f2"
MASK = masked(f"TOKEN={SECRET}").removeprefix("TOKEN=")
NAMED = [
    *("-DAPI_TOKEN=%", "-D API_KEY=% -O2", "-DTOKEN=%", "-DApiKey=%", "-DAPI_TOKEN:STRING=%", "-DDB_PASS=%"),
    "-DDB_PW=%",
    *('-DAPI_TOKEN="%"', r"-DAPI_TOKEN=\"%\" -c", "-DSECRET='\"%\"'", "'-DAPI_TOKEN=\"%\"' '-O2'"),
    *("-Xcompiler=-DAPI_TOKEN=%,-O2", "CXXFLAGS='-DAPI_TOKEN=% -O2'", "it has -DAPI_TOKEN=%, and more"),
    *("--password %", "--token=%", "--api-key '%' x", "PGPASSWORD=% psql", "GITHUB_PAT=%", "_authToken=%"),
    *('{"password": "%"}', 'password = "%"', '#define API_TOKEN "%"', "-H 'X-Api-Key: %'", "curl -u ci:% x"),
    *("Authorization: Bearer %", "-H 'authorization: Basic %'", "AWS_SECRET_ACCESS_KEY=%"),
    *("https://ci:%@example.com/a", "git+ssh://:%@example.com/a@v1", "https_proxy=me:%@example.com:80"),
    "https://example.com/?a=1&access_token=%&b=2",
]
SUSPECT = [
    *("-DMAPS_KEY=%", "TOKEN_FOR_CI=%", "token: %", "password: %", "https://%@example.com", "Bearer %"),
    *("https://example.com/a?sig=%&b=2", "https://%:@example.com"),
]


@pytest.mark.parametrize("form", NAMED + SUSPECT)
def test_only_the_secret_is_masked_and_alike_in_every_form(form):
    assert re.fullmatch("MASKED_[0-9a-f]{4}", MASK)
    assert masked(form.replace("%", SECRET)) == form.replace("%", MASK) == masked(form.replace("%", MASK))
    assert masked_data({"a": [form.replace("%", SECRET)]}) == {"a": [form.replace("%", MASK)]}


@pytest.mark.parametrize("secret", ["hunter", "my_token", "password", "123456", "p@ss!w/rd", "YWJj+ZA=="])
def test_a_name_that_leaves_no_doubt_masks_any_value(secret):
    mask = masked(f"TOKEN={secret}").removeprefix("TOKEN=")
    assert mask not in (secret, MASK)
    for form in ("-DAPI_TOKEN=% -O2", "--password %", '"password": "%"'):
        assert masked(form.replace("%", secret)) == form.replace("%", mask)


@pytest.mark.parametrize("password", ["hunter", "123456", "p@ss", "a/b+c", "a%40b", "it's", "a:b"])
def test_a_password_in_a_url_may_hold_anything(password):
    assert re.fullmatch(r"https://ci:MASKED_\w{4}@example.com/a", masked(f"https://ci:{password}@example.com/a"))


@pytest.mark.parametrize(
    "token",
    [
        *("gh" + "p_" + "aB3" * 12, "h" + "f_" + "xYz" * 11, "gl" + "pat-" + "a1" * 10, "AK" + "IA" + "B7" * 8),
        *("s" + "k-" + "aB3" * 16, ".".join(["ey" + "J" + "a" * 12] * 2 + ["b" * 20])),
    ],
    ids=len,
)
def test_a_well_known_token_needs_no_name(token):
    assert re.fullmatch(r"cannot use MASKED_\w{4} here", masked(f"cannot use {token} here"))


@pytest.mark.parametrize(
    "text",
    [
        *("-DMAX_TOKENS=4096", "-DUSE_KEY_CACHE=1", "-DEOS_TOKEN=50256", "-DUSE_TOKEN=ON", "-DKEY=uint64_t"),
        *("-DTOKEN_SIZE=16384", "-DKEY_TYPE=nv_bfloat16", "-DAPI_TOKEN= -O2", '-DAPI_TOKEN="" -DB="c"', "-DAPI_TOKEN"),
        *("g++ -c tokenizer.cpp -o token.o", "expected ';' before '}' token", "unexpected token: 'newline'"),
        *(
            "token.cpp:12:3: error: x",
            "auto token = next();",
            "if (token==end)",
            "Token::Kind",
            "f(token=hf_token, password=self.password)",
        ),
        *("--token-file /run/a1b2c3d4e5", "--no-password a.txt", "--token is given twice", "TOKEN=$CI_TOKEN"),
        *("TOKEN=${{ secrets.A }}", "TOKEN=$(cat file)", "PWD=/src", "--password ***", "-DSINGLE_PASS=fused"),
        *("https://example.com:8080/a@v1", "ssh://git@example.com:org/a@v1", "docker://ubuntu:22.04@sha256:ab"),
        *("docker run -u 1000:1000 x", "KeyError: 'model.layers.0.fc1a2b3'", "task-0123456789abcdef0123456789abcdef"),
        *("Authorization: failed", "-fpass-plugin=a.so", "-Rpass=inline", "pad_token='<pad>'", "-DAPI_TOKEN a.cpp"),
    ],
)
def test_innocents_stay(text):
    assert masked(text) == text
    assert masked_data(text.split()) == text.split()


def test_arguments_variables_and_repeats():
    call = ["cc", "--password", SECRET, "-D", f"API_KEY={SECRET}", "-u", f"ci:{SECRET}", "--token", "-c", "a.c"]
    assert masked_data(call) == [word.replace(SECRET, MASK) for word in call]
    data = {"env": {"HF_TOKEN": SECRET, "N": 1}, "errors": (f"'{SECRET}' was not declared", None)}
    assert masked_data(data) == {"env": {"HF_TOKEN": MASK, "N": 1}, "errors": (f"'{MASK}' was not declared", None)}
    assert masked_data({f"-DAPI_TOKEN={SECRET}": 2}) == {f"-DAPI_TOKEN={MASK}": 2}
    for spaced in (["--password", "open sesame"], ["-DPASSWORD=open sesame", "a.c"], ['-DPASSWORD="open sesame"']):
        assert "sesame" not in str(masked_data(spaced))
        assert shlex.split(masked(shlex.join(spaced))) == masked_data(spaced)


def test_no_cut_leaves_a_part_of_a_secret():
    text = f"a --password {SECRET} https://ci:{SECRET}@b"
    for at in range(len(text)):
        assert set((masked_slice(text, 0, at) + masked_slice(text, at, len(text))).replace(MASK, "")) <= set(
            text.replace(SECRET, "")
        )


PIECES = ["-D", "TOKEN", "--password", "key", "=", ":", " ", '"', "'", "\\", ",", "://", "@", "/", "a", "\n", SECRET]


@seeded
@given(st.lists(st.sampled_from(PIECES + NAMED), max_size=12))
def test_masking_twice_changes_nothing(pieces):
    once = masked("".join(pieces).replace("%", SECRET))
    assert masked(once) == once


@pytest.mark.parametrize(
    "piece",
    ["token=", "key=", "token", "key:", "://a:", "://a1", "-u a", "token=\\", "\\", " ", "'-token=a ", "eyJ-", "_key"],
)
def test_time_is_linear(piece):
    text = "token=a @ key=" + piece * (200_000 // len(piece))
    start = time.process_time()
    masked(text)
    assert time.process_time() - start < 2


def report_with(secret):
    flag = f"-DAPI_TOKEN={secret}"
    failed = Outcome("stdlib", "Release", "build-failed", f"error: '{secret}' was not declared")
    report = verdict(machine(environment={"CXXFLAGS": flag}, request={"flags": (flag,)}, trials=(failed,)))
    return replace(report, cases=(CaseResult("a/cpu", "a", "cpu", "failed", f"no {secret}", replay=f"test {flag}"),))


@pytest.mark.parametrize("form", ["text", "json", "markdown", "line", "github"])
def test_no_format_shows_a_secret(form, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary")
    Path("summary").touch()
    shown = Reporter(form, outline).render(report_with(SECRET), True) + Path("summary").read_text()
    assert MASK in shown and SECRET not in shown


def test_junit_masks_and_env_does_not():
    xml = junit.render(report_with(SECRET), "error").decode()
    assert MASK in xml and SECRET not in xml
    exported = EXPORTS["json"](report_with(SECRET), {"CXXFLAGS": f"-DAPI_TOKEN={SECRET}"})
    assert json.loads(exported)["env"] == {"CXXFLAGS": f"-DAPI_TOKEN={SECRET}"} and MASK not in exported


def test_masked_reports_are_still_compared_and_judged_also_with_one_that_is_not():
    json_format = Reporter("json", outline)
    unmasked = json.dumps(document(report_with(SECRET)))
    for name, text in (("old", unmasked), ("new", json_format.render(report_with(SECRET), False))):
        Path(name).write_text(text)
    Path("other").write_text(json_format.render(report_with(SECRET + "x"), False))
    assert compare(Path("old"), Path("new")).differences == ()
    assert "environment.CXXFLAGS" in [change.key for change in compare(Path("new"), Path("other")).differences]
    folder.save(Path(), "n1", unmasked)
    assert json.loads(Path("n1.json").read_text()) == json.loads(Path("new").read_text())
    assert MASK in gpudoctor("check", "--from=new", "--format=markdown").out


@pytest.mark.parametrize(
    "error", ["unsupported GNU version! gcc versions later than 12", "fatal error: cublas_v2.h: No such file"]
)
def test_an_excerpt_of_a_log_holds_no_part_of_a_secret(error):
    for gap in range(100, 310, 7):
        Path("log").write_text(f"--password {SECRET} {'x' * gap} {error} {'x' * gap} https://ci:{SECRET}@example.com")
        found = str(explain_log("log", bundled()).findings[0].evidence)
        assert SECRET[:5] not in found and SECRET[-5:] not in found
    assert SECRET[:5] not in shorten(f"https://ci:{SECRET}@example.com", 22)


@pytest.mark.parametrize("arguments", [["diff", "a", "b"], ["rules"], ["explain"]])
def test_an_error_that_quotes_an_argument_masks_it(arguments):
    run = gpudoctor(*arguments, f"https://ci:{SECRET}@example.com/a")
    assert run.code == 2 and MASK in run.err and SECRET not in run.err


def test_a_reproducer_that_was_edited_is_kept():
    wanted = Path("out/host-1.cpp")
    assert save("// g++ host-1.cpp", wanted) == save("// g++ host-1.cpp", wanted) == str(wanted)
    wanted.write_text("edited")
    assert Path(save("// g++ host-1.cpp", wanted)).read_text() == "// g++ host-1-2.cpp"
    assert wanted.read_text() == "edited"
