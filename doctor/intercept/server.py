"""Answering the processes of a watched build.

A message is its length in four bytes, then fields that each end in a NUL. A process sends its working folder, the path
it was started by, its executable, whether its errors are discarded, and then its environment and its arguments, each
after their count. The answer is a verb, the counted changes to the environment, and a path and arguments to run. A
process that is supervised or held ends with a second message: its wait status in four bytes, and, if it failed, its
errors. One that is held then waits, and fails if it is sent a byte.
"""

import contextlib
import os
import selectors
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

_NUMBER = struct.Struct("=I")


class Process(NamedTuple):
    """A process that is about to start its main()."""

    directory: str
    # As it was given to exec; for a script, the script's.
    path: str
    # With links resolved; for a script, the interpreter's. Empty where a shell stands in for the program.
    executable: str
    discards_errors: bool
    environ: Mapping[str, str]
    arguments: Sequence[str]


class Answer(NamedTuple):
    """What a process is to do.

    "pass" goes on as it is, and so does "hold", until it exits. "supervise" runs `arguments`, and tells how they ended.
    """

    verb: Literal["pass", "hold", "exec", "supervise", "refuse"] = "pass"
    # None takes a variable out.
    environ: Mapping[str, str | None] = {}
    path: str = ""
    arguments: Sequence[str] = ()
    # Called with the exit code, or None if it is not known, and the errors of a call that failed.
    # True makes a process that is held fail.
    on_end: Callable[[int | None, str], bool | None] | None = None


@dataclass(slots=True)
class _Conversation:
    received: bytearray = field(default_factory=bytearray)
    answer: Answer | None = None


@contextlib.contextmanager
def serving(folder: Path, answer: Callable[[Process], Answer]) -> Iterator[None]:
    """Answer on a socket in `folder`, one process at a time, from a thread of its own."""
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        place = os.open(folder, os.O_PATH)
        stack.callback(os.close, place)
        listener.bind(f"/proc/self/fd/{place}/socket")
        stack.callback((folder / "socket").unlink, missing_ok=True)
        listener.listen(socket.SOMAXCONN)
        stop, stopped = map(stack.enter_context, socket.socketpair())
        thread = threading.Thread(target=_serve, args=(listener, stopped, answer), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.close()
            thread.join()


def _serve(listener: socket.socket, stopped: socket.socket, answer: Callable[[Process], Answer]) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(listener, selectors.EVENT_READ)
        selector.register(stopped, selectors.EVENT_READ)
        try:
            # What has arrived by the time that we are told to stop is still read.
            while ready := [key for key, _ in selector.select() if key.fileobj is not stopped]:
                for key in ready:
                    if key.fileobj is listener:
                        _accept(listener, selector)
                    elif isinstance(key.fileobj, socket.socket) and not _converse(key.fileobj, key.data, answer):
                        selector.unregister(key.fileobj)
                        key.fileobj.close()
        finally:
            # A process that finds no server goes on unwatched, which is better than waiting for ever.
            listener.close()
            for key in list(selector.get_map().values()):
                if key.data and isinstance(key.fileobj, socket.socket):
                    key.fileobj.close()
                    _end(key.data, None, "")


def _accept(listener: socket.socket, selector: selectors.BaseSelector) -> None:
    try:
        selector.register(listener.accept()[0], selectors.EVENT_READ, _Conversation())
    except OSError:  # out of descriptors, under `make -j` with no number: it waits until another call ends
        time.sleep(0.01)


def _converse(connection: socket.socket, conversation: _Conversation, answer: Callable[[Process], Answer]) -> bool:
    """Read what has come, and answer a whole message. Returns whether more is expected."""
    try:
        data = connection.recv(2**18)
    except OSError:
        data = b""
    if not data:
        _end(conversation, None, "")
        return False
    received = conversation.received
    received += data
    if len(received) < _NUMBER.size or len(received) < _NUMBER.size + _NUMBER.unpack_from(received)[0]:
        return True
    message = bytes(received[_NUMBER.size :])
    received.clear()
    if conversation.answer:
        code = os.waitstatus_to_exitcode(_NUMBER.unpack_from(message)[0])
        if _end(conversation, code, message[_NUMBER.size :].decode(errors="replace")):
            with contextlib.suppress(OSError):
                connection.sendall(b"!")
        return False
    conversation.answer = answer(_decode(message))
    with contextlib.suppress(OSError):
        connection.sendall(_encode(conversation.answer))
    return True


def _end(conversation: _Conversation, code: int | None, errors: str) -> bool:
    answer = conversation.answer
    return bool(answer and answer.on_end and answer.on_end(code, errors))


def _decode(message: bytes) -> Process:
    directory, path, executable, discards_errors, count, *rest = os.fsdecode(message[:-1]).split("\0")
    environ = dict(entry.partition("=")[::2] for entry in rest[: int(count)])
    return Process(directory, path, executable, discards_errors == "1", environ, rest[int(count) + 1 :])


def _encode(answer: Answer) -> bytes:
    changes = [name if value is None else f"{name}={value}" for name, value in answer.environ.items()]
    message = os.fsencode("\0".join([answer.verb, str(len(changes)), *changes, answer.path, *answer.arguments, ""]))
    return _NUMBER.pack(len(message)) + message
