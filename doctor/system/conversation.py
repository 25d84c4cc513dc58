"""A child process that answers requests, a line of JSON each way."""

import contextlib
import json
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gpudoctor.system.process import Result
from gpudoctor.system.workspace import Workspace


class Conversation:
    """One child, from its start to its end."""

    def __init__(
        self,
        command: Callable[[int], Sequence[str]],
        workspace: Workspace,
        variables: Mapping[str, str] | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        """`command` gets the descriptor of the child's end of the socket."""
        self._connection, theirs = socket.socketpair()
        self._heard = b""
        environ = {**workspace.tool_environment(), **(variables or {})}
        with theirs:
            descriptor = theirs.fileno()
            self.child = workspace.processes.start(command(descriptor), environ, pass_fds=(descriptor, *pass_fds))

    def ask(self, request: object, timeout: float) -> dict[str, Any] | Result:
        """The answer; or how the child ended, if it gave none."""
        with contextlib.suppress(OSError):
            self._connection.sendall(json.dumps(request).encode() + b"\n")
        return self.listen(timeout)

    def listen(self, timeout: float) -> dict[str, Any] | Result:
        """The same, for what the child says unasked."""
        while b"\n" not in self._heard:
            if ended := self.child.wait(timeout, self._connection.fileno()):
                return ended
            try:
                data = self._connection.recv(2**16)
            except OSError:
                data = b""
            if not data:
                return self.finish(timeout)
            self._heard += data
        line, _, self._heard = self._heard.partition(b"\n")
        answer: dict[str, Any] = json.loads(line)
        return answer

    def finish(self, timeout: float) -> Result:
        """Hang up, and let the child end by itself."""
        self._connection.close()
        ended = self.child.wait(timeout)
        assert ended is not None
        return ended

    def stop(self) -> None:
        """End the child now."""
        self.child.stop()
        self._connection.close()
