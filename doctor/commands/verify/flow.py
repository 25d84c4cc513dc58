"""The flow behind `verify`: run the command with the agent in it, and serve each of its processes."""

import contextlib
import glob
import os
import shutil
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gpudoctor.commands.verify.agent import Agent, GoneError
from gpudoctor.commands.verify.assemblers import find_assemblers, find_tool
from gpudoctor.commands.verify.judging import ProcessJudge, Verifier
from gpudoctor.commands.verify.result import Verification
from gpudoctor.commands.verify.sources import Sources
from gpudoctor.compile.build import build_c_library
from gpudoctor.engine.check import probe
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts
from gpudoctor.model.options import Options
from gpudoctor.model.rule import RuleBook
from gpudoctor.model.text import first_errors
from gpudoctor.system.foreground import holding_signals, run_in_foreground
from gpudoctor.system.process import STOP_SIGNALS
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.versions import major

_HERE = Path(__file__).parent
_INJECTION = "CUDA_INJECTION64_PATH"
_TAKEN = 39
_EXTRA = "install gpudoctor's extra `verify`, or the CUDA toolkit"


class Choice(NamedTuple):
    """Which launches are judged, and where those that differ are saved."""

    patterns: Sequence[str] = ()
    skipped: Sequence[str] = ()
    launches: int = 1
    save_in: Path | None = None


def verify(
    command: Sequence[str],
    choice: Choice,
    environ: Mapping[str, str],
    options: Options,
    book: RuleBook,
    workspace: Workspace,
    warn: Callable[[str], None],
) -> Verification:
    """What keeps every launch from being judged raises UsageError, before the command is started."""
    if environ.get(_INJECTION) or workspace.is_under_sanitizer:
        raise UsageError(f"a profiler or a sanitizer is attached already ({_INJECTION}), and the driver takes only one")
    facts = probe(options, book, workspace)
    if not facts.can_launch:
        raise UsageError("there is no usable GPU, and `verify` runs the program on one; `gpudoctor check` says why")
    assemblers, folder = find_assemblers(facts, workspace), workspace.new_folder()
    if not assemblers:
        raise UsageError(f"there is no ptxas whose code this driver runs; {_EXTRA}")
    shutil.copy(_HERE / "hook.py", folder / "sitecustomize.py")
    variables = {
        _INJECTION: str(_built_agent(facts, workspace)),
        "GPUDOCTOR_CUPTI": _find_cupti(facts, workspace),
        "GPUDOCTOR_VERIFY": str(folder / "socket"),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), environ.get("PYTHONPATH")])),
        # CuPy's cache has no PTX. It compiles the same code again.
        "CUPY_CACHE_DIR": str(workspace.new_folder()),
    }
    cuobjdump = next(iter(find_tool("cuobjdump", facts, workspace)), "")
    sources = Sources(cuobjdump, folder, _triton_caches(environ), workspace)
    verifier = Verifier(*choice, assemblers, sources, book, workspace)
    with holding_signals() as blocked, _serving(folder / "socket", verifier):
        code = run_in_foreground(command, {**environ, **variables}, blocked, warn)
    kernels = verifier.kernels
    # A program that was stopped from outside may have been in a replay just then.
    is_stopped = -code in STOP_SIGNALS
    troubles = tuple(dict.fromkeys((*verifier.troubles, *([] if is_stopped else verifier.crashes))))
    verdicts = {kernel.verdict for kernel in kernels}
    ok = "same" in verdicts and "differs" not in verdicts and not troubles
    return Verification(ok, kernels, code, troubles)


def _built_agent(facts: Facts, workspace: Workspace) -> Path:
    compiler = workspace.which("cc") or workspace.which("gcc") or facts.host.path
    if not workspace.which(compiler):
        raise UsageError("`verify` builds a small library, and there is no C compiler; `gpudoctor repair` installs one")
    built = build_c_library(_HERE / "agent.c", compiler, facts, workspace)
    if not built.result.ok:
        raise UsageError(f"{compiler} cannot build agent.c: {' '.join(first_errors(built.result.output, 1))}")
    return built.path


def _find_cupti(facts: Facts, workspace: Workspace) -> str:
    """The newest that the driver runs. The Python's comes first, since its torch would load that one."""
    sites = map(glob.escape, (*facts.python.site_packages, *filter(None, sys.path)))
    patterns = [f"{site}/nvidia/*/lib" for site in sites]
    root = glob.escape(facts.toolkit.root or "/usr/local/cuda")
    patterns += [f"{root}/{part}" for part in ("extras/CUPTI/lib64", "lib64", "lib", "targets/*/lib")] + ["/usr/lib/*"]
    for cuda in range(major(facts.driver.cuda) or 13, 10, -1):
        for pattern in patterns:
            if paths := sorted(glob.glob(f"{pattern}/libcupti.so.{cuda}*")):
                return paths[0]
    raise UsageError(f"there is no CUPTI, through which launches are seen; {_EXTRA}")


def _triton_caches(environ: Mapping[str, str]) -> list[str]:
    """As patterns."""
    inductor = environ.get("TORCHINDUCTOR_CACHE_DIR") or f"{environ.get('TMPDIR', '/tmp')}/torchinductor_*"
    own = environ.get("TRITON_CACHE_DIR") or f"{environ.get('TRITON_HOME') or os.path.expanduser('~')}/.triton/cache"
    return [glob.escape(own), f"{inductor}/triton/*"]


@contextlib.contextmanager
def _serving(path: Path, verifier: Verifier) -> Iterator[None]:
    threads: list[tuple[threading.Thread, socket.socket, threading.Lock]] = []

    def serve(connection: socket.socket, is_judging: threading.Lock) -> None:
        # Whatever happens here, the process goes on once the connection is shut.
        with contextlib.suppress(GoneError), contextlib.ExitStack() as cleanup:
            cleanup.callback(_hang_up, connection)
            agent = Agent(connection)
            if agent.cupti_error:
                why = (
                    "a profiler is attached already"
                    if agent.cupti_error == _TAKEN
                    else f"CUPTI gave error {agent.cupti_error}"
                )
                verifier.troubles.append(f"A process was not watched: {why}.")
            ProcessJudge(agent, verifier).serve(is_judging)

    def accept() -> None:
        with contextlib.suppress(OSError):
            while True:
                connection, is_judging = server.accept()[0], threading.Lock()
                thread = threading.Thread(target=serve, args=[connection, is_judging], daemon=True)
                thread.start()
                threads.append((thread, connection, is_judging))

    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen()
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown(socket.SHUT_RDWR)
            # A child that outlives the command must not be left in the middle of a replay.
            for thread, connection, is_judging in threads:
                with is_judging:
                    _hang_up(connection)
                thread.join()


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
