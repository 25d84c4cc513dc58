"""Help and shell completion."""

import subprocess

import pytest

from gpudoctor.cli.app import COMMANDS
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
