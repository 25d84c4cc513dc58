"""`--format github`, the action's own steps, and the workflow."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml

from gpudoctor.report.formats import Reporter
from gpudoctor.report.machine import outline
from support import REPOSITORY, copy_of_the_source, environment, first_on_path, gpudoctor, toolchains
from support.machines import HEALTHY, failing, machine, verdict

ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())


def obeyed(log):
    """The commands that a runner would take from a step's output: each one's name, properties and message."""
    commands, resume = [], None
    for line in map(str.strip, log.splitlines()):
        if resume:
            resume = None if line == resume else resume
        elif line.startswith("::stop-commands::"):
            resume = f"::{line.split('::')[2]}::"
        elif command := re.fullmatch(r"::(\S+?)(?: (.*?))?::(.*)", line):
            pairs = (pair.split("=", 1) for pair in (command[2] or "").split(",") if pair)
            commands.append((command[1], {name: unquote(value) for name, value in pairs}, unquote(command[3])))
    assert resume is None
    return commands


def reported(facts):
    Path("r.json").write_text(Reporter("json", outline).render(verdict(facts), False))
    return gpudoctor("check", "--from=r.json", "--format=github", env={"GITHUB_STEP_SUMMARY": "summary.md"})


def test_a_fault_is_annotated_and_what_a_tool_printed_stays_text():
    run = reported(machine(trials=failing("stdlib", "error: 100%0A, x\n::error::planted\n::add-mask::error")))
    [(level, properties, message)] = obeyed(run.out)
    assert (run.code, level, properties) == (1, "error", {"title": "gpudoctor: error[trial-failed]"})
    assert "100%0A, x\n" in message and "::error::planted" in message
    assert "### `error[trial-failed]`" in Path("summary.md").read_text()


def test_a_healthy_machine_gets_no_annotation_and_earlier_summaries_stay():
    Path("summary.md").write_text("earlier\n")
    run = reported(HEALTHY)
    assert (run.code, obeyed(run.out)) == (0, [])
    assert re.fullmatch(r"(?s)earlier\n.*Build type: Release\*\*\n+", Path("summary.md").read_text())


def run_steps(action_path, temporary, **inputs):
    """As a runner does: the inputs in place, the folders of GITHUB_PATH first, and no step after one that failed."""
    inputs = {name: inputs.get(name.replace("-", "_"), each["default"]) for name, each in ACTION["inputs"].items()}
    files = {name: temporary / name for name in ("GITHUB_PATH", "GITHUB_STEP_SUMMARY")}
    temporary.mkdir(exist_ok=True)
    for file in files.values():
        file.write_text("")
    runner = {"RUNNER_TEMP": temporary, "GITHUB_ACTION_PATH": action_path, "GITHUB_WORKSPACE": Path.cwd(), **files}
    for step in ACTION["runs"]["steps"]:
        assert step["shell"] == "bash" and "${{" not in step["run"]
        own = {name: inputs[re.fullmatch(r"\$\{\{ inputs\.(\S+) \}\}", text)[1]] for name, text in step["env"].items()}
        env = environment(**runner, **own, PATH=first_on_path(*files["GITHUB_PATH"].read_text().splitlines()))
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        result = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if result.returncode:
            break
    return result


def test_the_action_installs_checks_annotates_and_sums_up(tmp_path):
    action, temporary = copy_of_the_source(tmp_path / "the action"), tmp_path / "runner temp"
    Path("my kernels").mkdir()
    Path("my kernels/Makefile").write_text("k.o: k.cu ; nvcc $(DEFINES) -c k.cu")
    Path("my kernels/k.cu").write_text("#ifdef B\n#include <nccl_of_nobody.h>\n#endif")
    arguments = "'DEFINES=-DA -DB' UNUSED=`touch` \"ALSO=a; touch ran\""
    result = run_steps(action, temporary, python=sys.executable, path="my kernels", build_arguments=arguments)
    errors = [properties for level, properties, _ in obeyed(result.stdout) if level == "error"]
    place = {"title": "gpudoctor: error[dependency-missing]", "file": "my kernels/k.cu", "line": "2"}
    assert (result.returncode, errors, Path("ran").exists()) == (1, [place], False), result.stdout
    assert "dependency-missing" in (temporary / "GITHUB_STEP_SUMMARY").read_text()

    result = run_steps(action, temporary, python=sys.executable, options="--fix\n--assume 'gpu=8.6'")
    assert (result.returncode, obeyed(result.stdout), "8.6" in result.stdout) == (0, [], True), result.stdout
    added = Path((temporary / "GITHUB_PATH").read_text().strip())
    assert os.listdir(added) == ["gpudoctor"] and (added.parent / "share/cmake/gpudoctor").is_dir()
    result = run_steps(action, temporary, python="no-python")
    assert result.returncode == 2 and "setup-python" in obeyed(result.stdout)[0][2]


@pytest.mark.toolchains
def test_actionlint_is_quiet():
    """It reads an action's metadata but not its scripts, so those are given to it as a workflow too."""
    shutil.copytree(REPOSITORY / ".github", ".github")
    shutil.copy(REPOSITORY / "action.yml", ".")
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    Path(".github/workflows/steps.yml").write_text(yaml.safe_dump(workflow))
    subprocess.run(["git", "init", "-q"], check=True)
    env = environment(PATH=first_on_path(toolchains.actionlint() / "bin"))
    result = subprocess.run(["actionlint"], env=env, capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
