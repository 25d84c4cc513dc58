"""Calling a case's reference, fill and prepare within the time limit."""

import contextlib
import ctypes
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future

from gpudoctor.harness.cases import DeclaredCase
from gpudoctor.harness.data import Data, make_data
from gpudoctor.model.errors import UsageError
from gpudoctor.system.limits import as_exhaustion

_TICK = 0.1


class References:
    """Each runs in a thread that can be left behind. One that keeps the interpreter's lock is the supervisor's job."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._running: set[threading.Thread] = set()
        # A case is run again in Debug and under each sanitizer, and waiting again would tell nothing new.
        self._hung: set[DeclaredCase] = set()

    def data_for(self, case: DeclaredCase, seed: int) -> Data:
        """As `make_data`. One that hangs raises UsageError."""
        if case not in self._hung:
            data: Future[Data] = Future()
            with self._started(threading.Thread(target=_make, args=(data, case, seed), daemon=True)) as thread:
                if self._ends_in_time(thread):
                    return data.result()
            self._hung.add(case)
            # This ends a loop in Python, which would slow down all the others.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit))
        raise UsageError(f"the reference, fill or prepare hung: it did not return in {self._timeout:g} s (--timeout)")

    @contextlib.contextmanager
    def _started(self, thread: threading.Thread) -> Iterator[threading.Thread]:
        try:
            thread.start()
        except RuntimeError as error:
            raise as_exhaustion(error) or error from None
        self._running.add(thread)
        try:
            yield thread
        finally:
            self._running.remove(thread)

    def _ends_in_time(self, thread: threading.Thread) -> bool:
        """References share one interpreter, so each is charged its share of the time."""
        spent = 0.0
        while thread.is_alive() and spent < self._timeout:
            start = time.monotonic()
            thread.join(_TICK)
            # A long tick means that the whole process stood still, as after Ctrl-Z.
            spent += min(time.monotonic() - start, 10 * _TICK) / len(self._running)
        return not thread.is_alive()


def _make(data: Future[Data], case: DeclaredCase, seed: int) -> None:
    try:
        data.set_result(make_data(case, seed))
    except BaseException as error:
        data.set_exception(error)
