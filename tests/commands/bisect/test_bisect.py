import shutil
from pathlib import Path

import pytest

from support import PROGRAMS, as_json, gpudoctor, needs_gcc_12_2, script

FAST = ["--flags", "-Xcompiler -ffast-math -Xcompiler -funroll-loops"]
UB, SEMANTICS = "undefined-behaviour", "flag-semantics"


@pytest.mark.parametrize(
    ("program", "options", "cure", "verdict"),
    [
        ("ub_overflow", [], ["-fwrapv"], UB),
        ("ub_aliasing", [], ["-fno-strict-aliasing"], UB),
        ("ub_hang", [], ["-fwrapv"], UB),
        ("ub_null_check", [], ["-fno-delete-null-pointer-checks"], UB),
        ("ub_lifetime", [], ["-fno-lifetime-dse"], UB),
        ("fastmath_nan", FAST, ["-fno-finite-math-only"], SEMANTICS),
        ("fastmath_kahan", FAST, ["-fno-associative-math"], SEMANTICS),
        ("fastmath_ftz", ["--flags=-ffast-math"], ["-fno-fast-math"], SEMANTICS),
        ("assert_side_effect", [], ["-UNDEBUG"], SEMANTICS),
    ],
)
def test_cure_and_verdict(program, options, cure, verdict, tmp_path):
    run = as_json("bisect", PROGRAMS / f"{program}.cpp", *options)
    assert (run.code, run.json["side"], run.json["cure"], run.json["verdict"]) == (0, "host", cure, verdict), run
    assert run.json["builds"] <= 40
    assert list(tmp_path.iterdir()) == []


def test_a_missing_return_has_no_cure_and_the_warning_is_the_answer():
    run = as_json("bisect", PROGRAMS / "ub_missing_return.cpp")
    assert (run.code, run.json["cure"], run.json["verdict"]) == (0, [], UB), run
    assert "-Wreturn-type" in " ".join(run.json["evidence"])


@needs_gcc_12_2
def test_a_bug_that_the_rule_book_knows_is_named_with_its_file_and_the_rule_can_be_pasted():
    Path("other.cpp").write_text("int other() { return 0; }")
    shutil.copy(PROGRAMS / "miscompile_store_merge.cpp", "app.cpp")
    result = as_json("bisect", "other.cpp", "app.cpp").json
    assert (result["cure"], result["level"], result["files"]) == (["-fno-store-merging"], "-O2", ["app.cpp"])
    assert (result["verdict"], result["known_rule"]) == ("compiler-bug", "gcc-store-merging")
    Path("gpudoctor.toml").write_text(result["rule"])
    assert "project-release-failure" in as_json("check", "--assume", "gcc=12.2.0").plan["forced_by"]


@pytest.mark.parametrize(
    ("source", "outcome"),
    [
        ("int main() { return 0; }", "release-passes"),
        ("int main() { return 1; }", "debug-fails"),
        ('#include <cstdio>\nint main() { return std::remove("mark") == 0 || !std::fopen("mark", "w"); }', "flaky"),
    ],
)
def test_what_is_not_release_only_is_said_to_be_so(source, outcome):
    Path("program.cpp").write_text(source)
    run = as_json("bisect", "program.cpp")
    assert (run.code, run.json["outcome"], run.json["verdict"]) == (1, outcome, "unknown")


def test_needed_flags_stay_and_a_guilty_macro_is_named():
    Path("inc").mkdir()
    Path("inc/answer.h").write_text("#ifdef FAST_PATH\nconst int answer = 1;\n#else\nconst int answer = 0;\n#endif\n")
    Path("program.cpp").write_text("#include <answer.h>\nint main() { return answer; }")
    result = as_json("bisect", "program.cpp", "--flags", "-Iinc -DOTHER -DFAST_PATH").json
    assert (result["remove"], result["verdict"]) == (["-DFAST_PATH"], SEMANTICS)


def test_a_command_is_bisected_in_a_copy_of_its_tree(tmp_path):
    shutil.copy(PROGRAMS / "ub_aliasing.cpp", "app.cpp")
    Path("Makefile").write_text("CXXFLAGS = -O2\ncheck: app\n\t./app\n")
    Path("app").write_text("stale")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    result = as_json("bisect", "--", "make", "check").json
    assert (result["cure"], result["verdict"]) == (["-fno-strict-aliasing"], UB)
    assert result["builds"] <= 40
    assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == before


def test_an_unknown_bug_is_not_blamed_on_the_compiler_without_another_version(tmp_path):
    for name in ("as", "ld"):
        script(tmp_path / "bin" / name, f'exec {shutil.which(name)} "$@"')
    body = 'case "$*" in *-fno-ipa-ra*) ;; *-O3*) set -- -DWRONG "$@";; esac'
    # As Ubuntu builds gcc. It lists that option among its optimisations, and has no switch to turn it off.
    script(tmp_path / "bin" / "g++", f'{body}\nexec {shutil.which("g++")} -fstack-protector-strong "$@"')
    Path("app.cpp").write_text("int main() {\n#ifdef WRONG\nreturn 1;\n#endif\n}")
    result = as_json("bisect", "app.cpp", env={"PATH": tmp_path / "bin"}).json
    assert (result["cure"], result["verdict"], result["known_rule"]) == (["-fno-ipa-ra"], "unknown", None)
    assert "no other version of gcc is installed" in result["evidence"][-1]


def several_files(program):
    Path("guilty.cpp").write_text((PROGRAMS / f"{program}.cpp").read_text().replace("int main(", "int run("))
    Path("main.cpp").write_text("int run();\nint main() { return run(); }")
    for number in range(6):
        Path(f"f{number}.cpp").write_text(f"int f{number}() {{ return 0; }}")


@pytest.mark.parametrize(
    "text",
    [
        "echo bad > probe.c; gcc -c probe.c 2>log; g++ -O2 *.cpp && ./a.out",
        "mkdir build && cd build && g++ -O3 -c ../*.cpp && g++ *.o && ./a.out",
        "for f in *.cpp; do g++ -c $f; done && g++ *.o && ./a.out",
    ],
)
@pytest.mark.slow
def test_a_command_with_its_own_level_is_narrowed_to_a_file(text):
    several_files("ub_aliasing")
    result = as_json("bisect", "--", "sh", "-c", text).json
    assert (result["cure"], result["verdict"], result["level"]) == (["-fno-strict-aliasing"], UB, "-O2"), result
    assert result["files"] == ["guilty.cpp"]


def test_only_what_changed_is_built_again(tmp_path):
    several_files("ub_aliasing")
    recipe = f"%.o: %.cpp\n\techo $< >> {tmp_path.parent}/{tmp_path.name}.log; g++ -O2 -c $<\n"
    Path("Makefile").write_text("all: $(patsubst %.cpp,%.o,$(wildcard *.cpp))\n\tg++ $^ && ./a.out\n" + recipe)
    result = as_json("bisect", "--unconfined", "--", "make").json
    compiled = Path(f"{tmp_path}.log").read_text().split()
    assert result["files"] == ["guilty.cpp"]
    assert compiled.count("main.cpp") < compiled.count("guilty.cpp") - 5


@pytest.mark.slow
def test_a_projects_own_fast_math_is_a_suspect():
    shutil.copy(PROGRAMS / "fastmath_nan.cpp", "app.cpp")
    result = as_json("bisect", "--", "sh", "-c", "g++ -Ofast app.cpp && ./a.out").json
    assert (result["cure"], result["verdict"]) == (["-fno-finite-math-only"], SEMANTICS)


def test_a_build_that_fails_is_told_from_a_test_that_fails():
    Path("app.cpp").write_text("int main() { return 1; }")
    assert as_json("bisect", "--", "sh", "-c", "g++ app.cpp && ./a.out").json["outcome"] == "debug-fails"
    Path("app.cpp").write_text("int main( {")
    broken = gpudoctor("bisect", "--", "sh", "-c", "g++ app.cpp && ./a.out")
    assert (broken.code, "does not build in Debug" in broken.err) == (2, True)
    Path("app.cpp").write_text("#ifdef __OPTIMIZE__\n#error no\n#endif\nint main() {}")
    assert "does not build in Release" in as_json("bisect", "--", "sh", "-c", "g++ app.cpp && ./a.out").json["summary"]


def test_a_command_that_compiles_nothing_is_noticed():
    run = as_json("bisect", "--", "true")
    assert (run.code, run.json["outcome"]) == (1, "flags-ignored")


def test_bad_input_is_a_usage_error():
    Path("broken.cpp").write_text("int main( {")
    assert "does not build in Debug" in gpudoctor("bisect", "broken.cpp").err
    assert [gpudoctor("bisect", *words).code for words in (["gone.cpp"], [], ["--"], ["--", "no-such-tool"])] == [2] * 4


def test_a_command_that_cannot_start_shows_its_own_error():
    result = as_json("bisect", "--", "sh", "-c", "cmak -B build").json
    assert (result["outcome"], "cmak: " in result["evidence"][1]) == ("debug-fails", True)
