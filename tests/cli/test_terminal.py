"""Help, the manual and shell completion."""

import re
import subprocess
import sys

import pytest

from gpudoctor.cli.app import COMMANDS
from gpudoctor.commands.manual.pages import laid_out
from gpudoctor.rules.book import bundled
from support import gpudoctor, needs


@pytest.mark.parametrize("command", [*COMMANDS, "fleet check", "fleet test", "fleet compare"])
def test_each_commands_help_has_an_example(command):
    run = gpudoctor(*command.split(), "--help")
    assert run.code == 0 and f"gpudoctor {command}" in run.out.partition("Examples:")[2] and "<bool>" not in run.out


@needs("fish")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("fl", "fleet"),
        ("rules gcc-store", "gcc-store-merging"),
        ("check --ignore driver-too", "driver-too-old"),
        ("test --build-type re", "release"),
        ("fleet check --via s", "slurm"),
        ("fleet test -w n1 --fan", "--fanout"),
    ],
)
def test_fish_completes(typed, offered):
    script = f"gpudoctor completion fish | source; complete --do-complete 'gpudoctor {typed}'"
    assert subprocess.check_output(["fish", "--no-config", "-c", script], text=True).split()[0] == offered


def test_bash_completes():
    script = 'eval "$(gpudoctor completion bash)"; COMP_WORDS=(gpudoctor rules too-few); COMP_CWORD=2; '
    script += '_gpudoctor_completion gpudoctor; echo "${COMPREPLY[@]}"'
    assert subprocess.check_output(["bash", "-c", script], text=True) == "too-few-gpus\n"


@needs("zsh")
def test_zsh_completes():
    """Its own completion system needs a terminal, so these stand in for the functions that take the words."""
    script = 'compdef() { :; }; _arguments() { print $@; }; eval "$(gpudoctor completion zsh)"; '
    script += "words=(gpudoctor rules too-few); CURRENT=3; _gpudoctor_completion"
    assert subprocess.check_output(["zsh", "-fc", script], text=True) == '*: :(("too-few-gpus"))\n'


def test_each_source_of_a_rule_is_an_address_or_a_page_of_the_installed_manual():
    pages = {f"`gpudoctor manual {line.split()[0]}`" for line in gpudoctor("manual").out.splitlines()}
    sources = {source for rule in bundled().rules.values() for source in rule.sources}
    assert {source for source in sources if not source.startswith("https://")} <= pages
    assert gpudoctor("manual", "fleet.md").out.startswith("# ")
    assert "did you mean 'fleet'" in gpudoctor("manual", "flet").err


def test_a_page_fits_the_terminal_and_loses_no_word(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    page = laid_out(f"{'Some words. ' * 20}\n\n| Rule | Why |\n|---|---|\n| `{'x' * 50}` | {'Reasons. ' * 9} |")
    assert (max(map(len, page.splitlines())), page.count("x"), page.count("Some"), "|" in page) == (40, 50, 20, False)


def test_check_loads_nothing_of_the_other_commands():
    script = (
        "import atexit, sys; from gpudoctor.cli.main import main; atexit.register(lambda: print(*sys.modules)); main()"
    )
    loaded = subprocess.run([sys.executable, "-c", script, "check"], capture_output=True, text=True).stdout.split()
    others = "|".join(name for name in COMMANDS if name != "check")
    unwanted = r"numpy|rich|elftools|ClusterShell|packaging\.requirements|gpudoctor\.(harness|binaries|project)"
    unwanted += rf"|gpudoctor\.commands\.({others})"
    assert "gpudoctor.engine.check" in loaded and [name for name in loaded if re.fullmatch(unwanted, name)] == []
