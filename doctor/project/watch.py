"""Learning a build by running it, while its slow compiler calls only make stand-ins for their outputs."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpudoctor.compile.preloads import CannotPreloadError
from gpudoctor.intercept.calls import SeenCall, recognise
from gpudoctor.intercept.interposer import build_interposer, loading_variables, unloading_variables
from gpudoctor.intercept.server import Answer, Process, serving
from gpudoctor.model.facts import Facts
from gpudoctor.model.project import Need, spoken_of
from gpudoctor.model.text import first_errors
from gpudoctor.plan.edits import Edits, edit_call
from gpudoctor.project.steps import Call
from gpudoctor.project.tools import BuildTools
from gpudoctor.system.files import read_response_file
from gpudoctor.system.process import Result
from gpudoctor.toolchain.call import CompilerCall

_MARK = b"gpudoctor's stand-in for a compiled file"
_MARK_WITHIN = 2**18
# A script tests the compiler on a few lines that it has just written.
_LARGEST_TEST = 4096
_MOST_SOURCES_OF_A_GENERATOR = 2
# The build's own process does the writing, so that it is confined.
_MAKE_STAND_INS = """[ -z "$1" ] || printf '%s\\n' "$2" > "$1"; shift 2
for file; do rm -f "$file" && cp "$0" "$file" || exit; done"""
_BUILD_OR_STAND_IN = 'file=$1; shift; "$@" 2>/dev/null || cp "$0" "$file"'
# They act on other machines or through a daemon, where no confinement reaches.
_NEVER_RUN = (
    "docker", "podman", "nerdctl", "kubectl", "ssh", "scp", "sftp", "sbatch", "srun", "salloc", "qsub", "bsub",
    "systemctl", "systemd-run", "sudo", "twine", "gh", "aws", "gcloud", "gsutil", "pkill", "killall",
)  # fmt: skip
_NO_SUCH_PROGRAM = (
    r"(?m)^(?:\S+: (?:line )?[0-9]+: (\S+): (?:command )?not found"
    r"|g?make(?:\[[0-9]+\])?: (\S+): (?:Command not found|No such file or directory))$"
    r"|^\S+: line [0-9]+: (\S+/nvcc): No such file or directory$"
)


@dataclass(slots=True)
class _RealCall:
    known: Call
    environ: Mapping[str, str]
    failed: bool = False


class _StandIns:
    """Answers the processes of one build."""

    def __init__(self, library: Path, tools: BuildTools) -> None:
        self._library, self._steps, self._scratch = library, tools.steps, tools.workspace.scratch.resolve()
        # A real program, since builds strip and archive what they make; and one that fails if it is run.
        self._file = tools.workspace.new_folder() / "stand-in"
        self._file.write_bytes(Path(shutil.which("false", path=os.defpath) or "/bin/false").read_bytes() + _MARK)
        self._file.chmod(0o755)
        self._started = self._file.stat().st_ctime_ns
        # Files have the time of the kernel's last tick.
        time.sleep(0.02)
        self.calls: list[tuple[Call, Mapping[str, str]]] = []
        self._real: dict[tuple[str, ...], _RealCall] = {}
        self._last: _RealCall | None = None

    def answer(self, process: Process) -> Answer:
        """Tests of the compiler are answered truly."""
        unloading = unloading_variables(self._library, process.environ)
        seen = recognise(process)
        if seen is None:
            return Answer("pass", unloading if _is_configuring(process) else {})
        only_lists_headers = seen.call.has("-M", "-MM") and seen.call.stage == "preprocess"
        if seen.is_probe or (seen.call.stage in ("query", "preprocess") and not only_lists_headers):
            return Answer("pass", unloading)
        if only_lists_headers:
            return self._making([], seen.call.last("-MF") or seen.call.last("-o"), seen, unloading)
        if os.path.basename(process.path).startswith("cc1"):
            self._steps.gaps.append(f"{seen.compiler} was not recognised as a compiler")
            return Answer("pass", unloading)
        known, has_stand_ins = _as_made(seen), any(_is_stand_in(seen.absolute(name)) for name in seen.call.inputs)
        if not has_stand_ins and (process.discards_errors or all(map(self._is_test_source, seen.sources))):
            return self._running(known, process, unloading)
        self.calls.append((known, process.environ))
        self._last = None
        outputs = [name for name in _outputs(seen) if self._is_ours(name)]
        if outputs and not has_stand_ins and _may_be_generator(seen.call):
            command = [_BUILD_OR_STAND_IN, str(self._file), outputs[0], process.path, *process.arguments[1:]]
            return Answer("exec", unloading, "/bin/sh", ["sh", "-c", *command])
        implied = os.path.splitext(outputs[0])[0] + ".d" if outputs and seen.call.has("-MD", "-MMD") else None
        return self._making(outputs, seen.call.last("-MF") or implied, seen, unloading)

    def real_calls(self, *, build_failed: bool) -> Iterator[tuple[Call, Mapping[str, str]]]:
        """Those of the calls that were really made which turn out to be no tests."""
        used = {known.absolute(name) for known, _ in self.calls for name in known.call.inputs}
        for real in self._real.values():
            output, *sources = real.known.files
            is_kept = bool(sources) and all(map(os.path.isfile, [output, *sources]))
            if (build_failed and real is self._last) if real.failed else (is_kept or output in used):
                yield real.known, real.environ

    def drop_empty_headers(self, folder: Path) -> None:
        """A generator that was only a stand-in leaves them, and they would pass for the real ones."""
        for place, _, names in os.walk(folder):
            for file in (Path(place, name) for name in names if name.endswith((".h", ".hpp", ".cuh", ".inc"))):
                status = file.lstat()
                if not status.st_size and status.st_ctime_ns > self._started and self._is_ours(str(file)):
                    file.unlink()

    def _running(self, known: Call, process: Process, unloading: Mapping[str, str | None]) -> Answer:
        real = self._real[known.files[1:] or known.files] = _RealCall(known, process.environ)
        self._last = None if process.discards_errors else real

        def on_end(code: int | None, errors: str) -> None:
            real.failed = code != 0

        return Answer("supervise", unloading, process.path, process.arguments, on_end)

    def _making(
        self, outputs: Sequence[str], listing: str | None, seen: SeenCall, unloading: Mapping[str, str | None]
    ) -> Answer:
        listing = listing if listing and self._is_ours(seen.absolute(listing)) else ""
        rule = f"{seen.call.last('-MT') or seen.call.last('-MQ') or seen.call.last('-o') or 'x'}:"
        return Answer(
            "exec", unloading, "/bin/sh", ["sh", "-c", _MAKE_STAND_INS, str(self._file), listing, rule, *outputs]
        )

    def _is_ours(self, file: str) -> bool:
        return Path(file).parent.resolve().is_relative_to(self._scratch)

    def _is_test_source(self, source: str) -> bool:
        with contextlib.suppress(OSError):
            status = os.stat(source)
            return status.st_ctime_ns > self._started and status.st_size <= _LARGEST_TEST
        return False


def watch_build(
    name: str, command: Sequence[str], folder: Path, facts: Facts, tools: BuildTools, **variables: str
) -> None:
    """Note the calls of a build, in place of what a reader of its recipes has noted of them."""
    steps, workspace = tools.steps, tools.workspace
    workspace.progress("Watching the build, with stand-ins for what it compiles")
    library, socket_folder = build_interposer(facts, workspace), workspace.new_folder()
    stand_ins = _StandIns(library, tools)
    search_path = f"{_folder_of_refusals(tools)}:{tools.environ['PATH']}"
    variables |= loading_variables(library, socket_folder, tools.environ)
    with serving(socket_folder, stand_ins.answer):
        result = tools.attempt(command, folder, MAKEFLAGS="k", PATH=search_path, **variables)
    steps.note_refused(result.refused)
    seen = [*stand_ins.calls, *stand_ins.real_calls(build_failed=not result.ok)]
    seen = [(known, environ) for known, environ in seen if known.files not in steps.optional]
    were_read, files = bool(steps.calls), {known.files for known, _ in seen}
    steps.calls[:] = [known for known in steps.calls if known.files not in files]
    for known, environ in seen:
        steps.add_call(known, environ)
    steps.may_make_more = not result.ok
    if result.ok:
        steps.hidden.clear()
        steps.may_change_sources = False
        return
    stand_ins.drop_empty_headers(folder)
    _note_stop(name, result, bool(seen) or were_read, tools)


@contextlib.contextmanager
def editing_calls(edits: Edits | None, facts: Facts, tools: BuildTools) -> Iterator[Mapping[str, str]]:
    """The variables under which each compiler call is really made, with these edits."""
    try:
        library = build_interposer(facts, tools.workspace) if edits else None
    except CannotPreloadError:
        library = None
    if not (edits and library):
        yield {}
        return

    def answer(process: Process) -> Answer:
        seen = recognise(process)
        return seen.answer(edit_call(seen.call, edits), library, lambda code, errors: None) if seen else Answer()

    folder = tools.workspace.new_folder()
    with serving(folder, answer):
        yield loading_variables(library, folder, tools.environ)


def _note_stop(tool: str, result: Result, has_calls: bool, tools: BuildTools) -> None:
    """Once there are stand-ins, they may be why the build failed. So only what they cannot explain is a fault."""
    if result.ended == "exited" and (not has_calls or spoken_of(result.refused, result.output)):
        tools.failed(tool, result.output or f"it {result.ending}", result.refused)
        return
    for found in re.finditer(_NO_SUCH_PROGRAM, result.output):
        name = found[found.lastindex or 0]
        if "/" not in name or name.endswith("/nvcc"):
            tools.steps.needs.append(Need("program", name, "the build", certain=name.endswith("nvcc")))
    said = "".join(first_errors(result.output, 1)) if result.ended == "exited" else ""
    tools.steps.gaps.append(f"with stand-ins for what it compiles, {tool} stopped short: {said or result.ending}")


def _folder_of_refusals(tools: BuildTools) -> Path:
    folder = tools.workspace.new_folder()
    for name in filter(lambda name: shutil.which(name, path=tools.environ["PATH"]), _NEVER_RUN):
        (folder / name).write_text(f"#!/bin/sh\necho 'error: gpudoctor does not run {name}' >&2; exit 1\n")
        (folder / name).chmod(0o755)
    return folder


def _is_configuring(process: Process) -> bool:
    """All that CMake compiles then is a test."""
    return os.path.basename(process.path) == "cmake" and {"--build", "-E", "-P"}.isdisjoint(process.arguments)


def _as_made(seen: SeenCall) -> Call:
    """Without nvcc's flags from the environment, and with its response files opened while they are there."""
    directory = seen.process.directory
    call = CompilerCall.of_command(
        seen.process.arguments, seen.call.family, lambda name: read_response_file(os.path.join(directory, name))
    )
    return Call(directory, replace(call, program=seen.compiler, launcher=(), options=tuple(call.own_options())))


def _is_stand_in(file: str) -> bool:
    """Or an archive that starts with one."""
    with (
        contextlib.suppress(OSError),
        open(file, "rb", opener=lambda path, how: os.open(path, how | os.O_NONBLOCK)) as opened,
    ):
        return _MARK in (opened.read(_MARK_WITHIN) or b"")
    return False


def _may_be_generator(call: CompilerCall) -> bool:
    """A small program for the host, which the build may run next."""
    is_program = call.family != "nvcc" and call.stage == "link" and not call.has("-shared")
    return is_program and len(call.sources) <= _MOST_SOURCES_OF_A_GENERATOR


def _outputs(seen: SeenCall) -> list[str]:
    call = seen.call
    if named := call.last("-o"):
        return [seen.absolute(named)]
    if call.stage == "link":
        return [seen.absolute("a_dlink.o" if call.has("-dlink") else "a.a" if call.has("-lib") else "a.out")]
    suffix = next((f".{kind}" for kind in ("ptx", "cubin", "fatbin") if call.has(f"-{kind}")), ".o")
    return [seen.absolute(os.path.join(call.last("-odir") or "", Path(name).stem + suffix)) for name in call.sources]
