"""Running the user's command as if it had been started in our place."""

import contextlib
import ctypes
import os
import resource
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NoReturn

from gpudoctor.system.limits import as_exhaustion

_PR_SET_PDEATHSIG = 1
_SI_KERNEL = 0x80
_PASSED_ON = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}


def die_with_parent() -> None:
    """Have the kernel kill this process when the thread that started it ends."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


@contextlib.contextmanager
def holding_signals() -> Iterator[set[int | signal.Signals]]:
    """Keep signals for `run_in_foreground`, in threads that start inside too. Gives those that were blocked before."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
    try:
        yield before
    finally:
        # They were the command's.
        while signal.sigtimedwait(_PASSED_ON, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def run_in_foreground(
    command: Sequence[str], env: Mapping[str, str], blocked: set[int | signal.Signals], warn: Callable[[str], None]
) -> int:
    """Its exit code, or minus its signal. It has our terminal, process group and open files, a jobserver's too."""

    def prepare() -> None:
        # If it outlived us, its compilers would go on unwatched.
        die_with_parent()
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    # If it was ignored, the command would be reaped unseen.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        process = subprocess.Popen(command, env=env, close_fds=False, preexec_fn=prepare)
    except OSError as error:
        if as_exhaustion(error):
            raise
        warn(f"cannot run '{command[0]}': {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126
    while process.poll() is None:
        received = signal.sigtimedwait({*_PASSED_ON, signal.SIGCHLD}, 1)
        # What the terminal sends reaches the command by itself, but for a hang-up.
        if received and received.si_signo != signal.SIGCHLD:
            from_keyboard = received.si_code == _SI_KERNEL and received.si_signo != signal.SIGHUP
            if not from_keyboard:
                process.send_signal(received.si_signo)
    return process.returncode


def die_of(number: int) -> NoReturn:
    """End as the command did, so that a shell or make that waits for us acts as it would have."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(OSError):  # SIGKILL has no handler
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    os._exit(128 + number)
