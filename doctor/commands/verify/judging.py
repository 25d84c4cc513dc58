"""Answering one process of the user's command, and judging the launches that are asked for."""

import contextlib
import ctypes
import fnmatch
import functools
import itertools
import re
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpudoctor.commands.verify import verdict
from gpudoctor.commands.verify.agent import Agent, DriverError, Event, GoneError
from gpudoctor.commands.verify.assemblers import Assembling, Ptxas, likeliest_first
from gpudoctor.commands.verify.device import Device
from gpudoctor.commands.verify.launch import LEGACY_STREAM, Launch
from gpudoctor.commands.verify.program import Image, Program
from gpudoctor.commands.verify.ptx import Kernel
from gpudoctor.commands.verify.replay import Replay, ReplayFaultError
from gpudoctor.commands.verify.reproducer import save_reproducer
from gpudoctor.commands.verify.result import KernelResult, NotJudgedError
from gpudoctor.commands.verify.sources import NO_PTX, Sources
from gpudoctor.commands.verify.verdict import Difference, Judgement, Knobs, Outcome
from gpudoctor.model.rule import RuleBook
from gpudoctor.rules.conditions import holds
from gpudoctor.system.workspace import Workspace

_PTX_VERSION, _BINARY_VERSION = 5, 6
_SECONDS_FOR_EARLIER_WORK, _SECONDS_IF_IT_MAY_WAIT, _SECONDS_FOR_A_KERNEL = 5, 2, 20
_MOST_VALUES = 3
_ONLY_CAPTURED = "it was launched only while a graph was being captured"


@dataclass(slots=True)
class Verifier:
    """What all the processes of a run share."""

    patterns: Sequence[str]
    skipped: Sequence[str]
    launches: int
    save_in: Path | None
    assemblers: Sequence[Ptxas]
    sources: Sources
    book: RuleBook
    workspace: Workspace
    results: dict[tuple[str, str], KernelResult] = field(default_factory=dict)
    troubles: list[str] = field(default_factory=list)
    # Of the replays that brought their process down.
    crashes: list[str] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def wants(self, symbol: str) -> bool:
        """A pattern may be any part of either name."""
        names = (symbol, readable(symbol))

        def matches(patterns: Sequence[str]) -> bool:
            return any(each in name or fnmatch.fnmatchcase(name, each) for name in names for each in patterns)

        return (not self.patterns or matches(self.patterns)) and not matches(self.skipped)

    def note(self, result: KernelResult) -> None:
        """A kernel counts once for each verdict, however many launches, processes and tunings it has."""
        key = result.symbol, "captured" if result.why == _ONLY_CAPTURED else result.verdict
        self.results.setdefault(key, result)

    @property
    def kernels(self) -> tuple[KernelResult, ...]:
        """In the order of their first launches."""
        launched = {each.symbol for each in self.results.values() if each.why != _ONLY_CAPTURED}
        return tuple(
            each for each in self.results.values() if each.why != _ONLY_CAPTURED or each.symbol not in launched
        )


@functools.cache
def readable(symbol: str) -> str:
    """Its name in C++."""
    try:
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except OSError:
        return symbol
    demangle.restype = ctypes.c_char_p
    name = (symbol.startswith("_Z") and demangle(symbol.encode(), None, None, None)) or b""
    # numba tags each name with a long hash.
    return re.sub(r"\[abi:\w*\]", "", name.decode()) or symbol


class _Runs:
    def __init__(self, replay: Replay, assembling: Assembling) -> None:
        self._replay, self._assembling = replay, assembling
        self._cubins: dict[tuple[Ptxas, tuple[str, ...], bool], Path] = {}

    def own(self) -> Outcome:
        return self._replay.run(None)

    def assembled(self, ptxas: Ptxas, flags: Sequence[str], knobs: Knobs | None = None) -> Outcome:
        key, kernel = (ptxas, tuple(flags), bool(knobs)), self._replay.kernel
        if key not in self._cubins:
            self._cubins[key] = self._assembling.cubin(
                kernel.instrumented() if knobs else kernel.module.text, ptxas, flags
            )
        return self._replay.run(self._cubins[key], knobs)

    def differences(self, real: Outcome, last: Outcome) -> list[Difference]:
        return self._replay.differences(real, last)


class ProcessJudge:
    """For one process, in a thread of its own."""

    def __init__(self, agent: Agent, verifier: Verifier) -> None:
        self._agent, self._verifier, self._program = agent, verifier, Program(agent)
        self._judged: Counter[tuple[Image | None, str]] = Counter()
        # Giving memory back waits for the GPU, so after a kernel that has not ended it is put off.
        self._unclosed: list[Device] = []
        self._replaying = ""
        self._seconds_assembling = 0.0

    def serve(self, is_judging: threading.Lock) -> None:
        """Until the process ends."""
        with contextlib.suppress(GoneError):
            while True:
                if launch := self._next_launch():
                    with is_judging:
                        self._on_launch(*launch)
                else:
                    self._agent.resume()

    def _next_launch(self) -> tuple[Event, str] | None:
        events, symbol = self._agent.wait()
        for event in events[: -1 if symbol else None]:
            # An image that cannot be read only leaves its kernels without PTX.
            with contextlib.suppress(OSError):
                self._program.note(event)
        return (events[-1], symbol) if symbol else None

    def _on_launch(self, event: Event, symbol: str) -> None:
        if not self._verifier.wants(symbol):
            self._agent.resume(is_finished=True)
            return
        launch, started = Launch.of(event, self._agent), time.monotonic()
        image = self._program.image_of(launch.kernel)
        key, result = (image, symbol), KernelResult(readable(symbol), "not judged", symbol=symbol)
        if self._program.captures:
            self._verifier.note(replace(result, why=_ONLY_CAPTURED))
            self._agent.resume()
            return
        if self._judged[key] >= self._verifier.launches:
            self._agent.resume(is_finished=True)
            return
        self._judged[key] += 1
        self._seconds_assembling = 0.0
        try:
            result = self._judge(launch, image, result)
        except NotJudgedError as error:
            result = replace(result, why=str(error), has_ptx=not str(error).startswith(NO_PTX))
        except ReplayFaultError as error:
            result = replace(result, why=f"its replay faulted: {error}")
            self._own_up(str(error))
        except DriverError as error:
            result = replace(result, why=str(error))
        except GoneError:
            result = replace(result, why="the process ended meanwhile")
            if self._replaying:
                self._own_up("the process ended")
        except Exception as error:
            # The program waits, so a fault of ours must end in an answer too.
            result = replace(result, why=f"a fault in gpudoctor: {error!r}")
        self._replaying = ""
        self._verifier.note(replace(result, seconds=round(time.monotonic() - started - self._seconds_assembling, 3)))
        self._agent.resume(is_finished=self._judged[key] >= self._verifier.launches or not result.has_ptx)

    def _judge(self, launch: Launch, image: Image | None, result: KernelResult) -> KernelResult:
        agent, context = self._agent, launch.event.context
        own_streams = (stream for stream, owner in self._program.streams.items() if owner == context)
        device = Device(agent, [launch.stream, LEGACY_STREAM, *own_streams])
        try:
            # The runtime launches a CUkernel, which stands for one function in each context.
            function = agent.get("cuKernelGetFunction", launch.kernel)
        except DriverError:
            function = launch.kernel
        kernel = self._verifier.sources.kernel(result.symbol, image, device.attribute(function, _PTX_VERSION))
        assemblers = likeliest_first(self._verifier.assemblers, kernel.module.text, image.data if image else b"")
        if why := kernel.why_not_replayed or ("" if assemblers else "no ptxas here is new enough for its PTX"):
            raise NotJudgedError(why)
        if not (agent.hold_others() and device.drain(0 if self._unclosed else _SECONDS_FOR_EARLIER_WORK)):
            raise NotJudgedError("other work on the GPU had not ended, and may be waiting for it")
        self._unclosed.append(device)
        is_idle = True
        try:
            replay = Replay(launch, function, kernel, self._program, device)
            is_idle = self._let_it_run(device, kernel)
            if not is_idle:
                raise NotJudgedError("it did not end by itself in time: it is long, or waits for another kernel")
            return self._replayed(replay, function, assemblers, replace(result, source=kernel.source_line))
        finally:
            while is_idle and self._unclosed:
                self._unclosed.pop().close()

    def _let_it_run(self, device: Device, kernel: Kernel) -> bool:
        self._agent.resume(wants_its_end=True)
        while (ended := self._next_launch()) is None:
            self._agent.resume()
        if ended[0].result:
            raise NotJudgedError(f"the program's own launch failed with error {ended[0].result}")
        try:
            return device.drain(_SECONDS_IF_IT_MAY_WAIT if kernel.may_wait else _SECONDS_FOR_A_KERNEL)
        except DriverError as error:
            raise NotJudgedError(
                f"the program's own launch faulted with error {error.status}; run compute-sanitizer"
            ) from error

    def _replayed(
        self, replay: Replay, function: int, assemblers: Sequence[Ptxas], result: KernelResult
    ) -> KernelResult:
        kernel, arch = replay.kernel, replay.device.attribute(function, _BINARY_VERSION)
        target = kernel.module.target if kernel.module.target[-1].isalpha() else f"sm_{arch}"
        assembling = Assembling(kernel.name, target, replay.launch.threads, self._verifier.workspace)
        real = replay.real_outcome()
        self._replaying = result.name
        try:
            judgement = verdict.judge(kernel, real, assemblers, _Runs(replay, assembling))
            if judgement.differences:
                result = self._of_difference(result, judgement, replay, str(arch), assembling.options)
            else:
                result = replace(result, verdict="same", why=judgement.why)
        except NotJudgedError as error:
            result = replace(result, why=str(error))
        finally:
            with contextlib.suppress(DriverError, GoneError):
                replay.restore()
            self._seconds_assembling = assembling.seconds
        return result

    def _of_difference(
        self, result: KernelResult, judgement: Judgement, replay: Replay, arch: str, options: Sequence[str]
    ) -> KernelResult:
        culprit, verifier = judgement.culprit, self._verifier
        first = verdict.first_values(judgement.differences, replay.kernel, _MOST_VALUES)
        values = tuple(
            f"{replay.place_of(each, at)} is {real}, and {plain} without optimisation"
            for each, at, real, plain in itertools.islice(first, _MOST_VALUES)
        )
        result = replace(
            result,
            verdict="differs",
            why=judgement.why,
            values=values,
            compiler=f"ptxas {culprit.version}" if culprit else "another ptxas than those that are here",
            rule=known_rule(replay.kernel, culprit.version, arch, verifier.book) if culprit else None,
            newer=f"ptxas {judgement.cure.version} gets it right" if judgement.cure else "",
        )
        if verifier.save_in:
            with verifier.lock:
                result = replace(result, saved=save_reproducer(verifier.save_in, replay, options, result))
        return result

    def _own_up(self, how: str) -> None:
        name = re.split(r"[(<]", self._replaying.removeprefix("void "))[0]
        self._verifier.crashes.append(
            f"gpudoctor's replay of {name} brought the program down ({how}). That is not the program's fault; "
            f"--skip '{name}' leaves that kernel alone."
        )


def known_rule(kernel: Kernel, version: str, arch: str, book: RuleBook) -> str | None:
    """The one that this ptxas has, and whose instructions the kernel has. The most particular wins."""
    values = {"ptxas": (version,), "arch": (arch,)}
    fitting = [
        (len("".join(rule.pattern.ptx)), rule.id)
        for rule in book.with_patterns("device")
        if rule.pattern and any(holds(condition, values) for condition in rule.untried)
        if rule.pattern.ptx and all(re.search(each, kernel.code) for each in rule.pattern.ptx)
    ]
    return max(fitting)[1] if fitting else None
