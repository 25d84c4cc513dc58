"""Rules and trials: the bundled ones in checks/rules, and a project's own in its config."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from gpudoctor.model.errors import unknown
from gpudoctor.model.facts import Facts, Outcome
from gpudoctor.model.options import Options
from gpudoctor.model.records import CODE_ONLY
from gpudoctor.model.report import CaseResult, Location, Remedy, Severity, Side

# From a fact's name to a version range or a word. All of its entries must hold.
Condition = dict[str, str]
# A fact may have several values, as `arch` does. An unknown fact has none.
FactValues = Mapping[str, tuple[str, ...]]
# "call" is only an edit that was tried, "arch" the targets, and "search" the host compiler's search paths.
Part = Literal["call", "arch", "search", "host", "toolkit", "library", "tool"]
RuleSubject = Literal[
    "system", "toolkit", "host", "arch", "gpu", "python", "tests", "libraries", "project", "binaries", "fleet"
]


@dataclass(frozen=True, slots=True)
class RemedyTemplate:
    """A remedy before the facts are filled in, with its command for each package manager."""

    text: str
    when: Condition = field(default_factory=dict, hash=False)
    apt: str = ""
    dnf: str = ""
    pacman: str = ""
    conda: str = ""
    pip: str = ""
    # One that is the same on every system.
    command: str = ""
    # Something that checks/packages.py knows how to install, such as "gcc<={max_gcc}".
    installs: str = field(default="", metadata=CODE_ONLY)


# Plain words, a finished remedy, or one that still waits for the facts.
Advice = str | Remedy | RemedyTemplate


@dataclass(frozen=True, slots=True)
class RuleMatch:
    """A reason for a rule to fire."""

    evidence: tuple[str, ...]
    # These replace the rule's own, or add to the facts that its text is filled from.
    severity: Severity | None = None
    title: str = ""
    values: Mapping[str, str] = field(default_factory=dict)
    forbids_release: bool = False
    side: Side | None = None
    # The failed trials that it accounts for.
    trials: tuple[str, ...] = ()
    # The ids of the CUDA libraries whose installing would remove it.
    libraries: tuple[str, ...] = ()
    # Remedies for this very case, which replace the rule's general ones.
    remedies: tuple[Advice, ...] = ()
    location: Location | None = None


# A rule's id, with a reason for it to fire.
Fault = tuple[str, RuleMatch]


def seen(*evidence: str, severity: Severity | None = None, title: str = "", **values: str) -> RuleMatch:
    """A match with these lines of evidence; `values` fill the rule's text."""
    return RuleMatch(tuple(line for text in evidence for line in text.splitlines() if line), severity, title, values)


class Example(NamedTuple):
    """A situation that the tests put a rule in. checks/examples.py makes them."""

    # How a machine differs from a healthy one.
    changes: Mapping[str, Any] | None = None
    assumed: str = ""
    outcomes: tuple[Outcome, ...] = ()
    cases: tuple[CaseResult, ...] = ()
    log: str | None = None
    requires: str = ""
    expect_gpus: int = 0


class Message(NamedTuple):
    """One message that shows a rule's fault."""

    # Its spellings, in the language of logs/phrases.py.
    phrases: tuple[str, ...]
    # The tests hold that each phrase with a gap or a version is in an example, and that no near miss has a fault.
    examples: tuple[str, ...]
    counter_examples: tuple[str, ...]
    # A hint is weak evidence: programs often go on after it.
    is_hint: bool = False
    # It stands before an error, and counts only if the log ends without one.
    if_cut_short: bool = False
    # What helps with this message, in place of the rule's general remedies.
    remedies: tuple[Advice, ...] = ()


@dataclass(frozen=True, slots=True)
class Trial:
    """A small correct program, which is built and run with the user's toolchain."""

    id: str
    source: str
    # "launch" is run with the index of each kind of GPU as its argument, or once with none.
    action: Literal["compile", "run", "launch", "run-on-gpu"] = "run"
    severity: Literal["error", "warning"] = "error"
    # It applies if any of `when` holds, or there is none; and if none of `unless` holds.
    when: tuple[Condition, ...] = ()
    unless: tuple[Condition, ...] = ()
    # Whether its link optimises device code. None leaves that to the plan's flags.
    links_with_lto: bool | None = field(default=None, metadata=CODE_ONLY)
    uses_one_stream: bool = field(default=False, metadata=CODE_ONLY)
    # It is built as torch builds an extension, and not with the plan's flags.
    built_as_by_torch: bool = field(default=False, metadata=CODE_ONLY)

    @property
    def uses_nvcc(self) -> bool:
        """Whether nvcc builds it, and not the host compiler alone."""
        return self.source.endswith(".cu")


class Pattern(NamedTuple):
    """Code that a compiler gets wrong. checks/trials has it under its rule's id, in one file for each side."""

    text: str
    # For a kernel. A host program has its own, and prints the right result.
    operands: Mapping[str, int] = {}
    wanted: int = 0
    # The kinds of operation, as `fuzz` names them, that a program needs to show it. Each is such as "min|max".
    operations: tuple[str, ...] = ()
    # The same as patterns for PTX, with which `verify` names the rule.
    ptx: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Cure:
    """A remedy that is only flags, and so can be tried and applied."""

    host_flags: tuple[str, ...] = ()
    nvcc_flags: tuple[str, ...] = ()
    # It slows code too much to be applied against a rare miscompile.
    is_costly: bool = field(default=False, metadata=CODE_ONLY)


@dataclass(frozen=True, slots=True)
class Rule:
    """A known fault: when it fires, what is said, and what helps. docs/config.md describes the keys."""

    id: str
    title: str
    severity: Severity = "warning"
    subject: RuleSubject = "host"
    cause: str = ""
    when: tuple[Condition, ...] = ()
    untried: tuple[Condition, ...] = ()
    conservative: tuple[Condition, ...] = ()
    not_applied: str = ""
    # A config's way to borrow a bundled rule's `function`, by its name.
    check: str = ""
    trial: str = ""
    log: tuple[str, ...] = ()
    log_hint: tuple[str, ...] = ()
    trial_log: tuple[str, ...] = ()
    supersedes: tuple[str, ...] = ()
    forbids_release: bool | None = None
    exposure: bool = False
    side: Side = "host"
    blocks_gpu: bool = False
    cure: tuple[Cure, ...] = ()
    other_compiler: bool = False
    remedy: tuple[RemedyTemplate, ...] = ()
    sources: tuple[str, ...] = ()

    # For what a condition cannot say: one looks at the facts, the other at the operator tests' results.
    function: Callable[[Facts, Options], Iterator[RuleMatch]] | None = field(default=None, metadata=CODE_ONLY)
    cases_function: Callable[[Sequence[CaseResult]], Iterator[RuleMatch]] | None = field(
        default=None, metadata=CODE_ONLY
    )
    # The report's first rows say it already, so as `info` it gets no line of its own.
    shown_in_rows: bool = field(default=False, metadata=CODE_ONLY)
    # A rare miscompile's own trial, which proves it without forbidding Release.
    pattern: Pattern | None = field(default=None, metadata=CODE_ONLY)
    # Its sources could not be found again, and nothing here has shown the fault.
    is_unconfirmed: bool = field(default=False, metadata=CODE_ONLY)
    # A config's rule has bare phrases, in `log` and `log_hint`.
    messages: tuple[Message, ...] = field(default=(), metadata=CODE_ONLY)
    # The numbers of CUDA's errors that mean it. cudaError_t and CUresult agree, and some are those before CUDA 10.1.
    statuses: tuple[int, ...] = field(default=(), metadata=CODE_ONLY)
    # For `explain --here`: other rules whose faults print its messages, and whether `inspect` has a better remedy.
    look_alikes: tuple[str, ...] = field(default=(), metadata=CODE_ONLY)
    is_found_by_inspect: bool = field(default=False, metadata=CODE_ONLY)
    # What `repair` changes for it, in this order, once edits of the calls have not helped.
    repair: tuple[Part, ...] = field(default=(), metadata=CODE_ONLY)
    fires_on: tuple[Example, ...] = field(default=(), metadata=CODE_ONLY)
    silent_on: tuple[Example, ...] = field(default=(), metadata=CODE_ONLY)

    @property
    def cause_as_shown(self) -> str:
        """With a word on how far it can be trusted."""
        doubt = " Unconfirmed: a source for it could not be found again." if self.is_unconfirmed else ""
        return self.cause + doubt

    @property
    def compares_build_types(self) -> bool:
        """Whether its trial, failing in Release and passing in Debug, forbids Release."""
        return bool(self.trial) and self.forbids_release is not False


# A bug that needs a rare pattern of code. It changes the plan only if a project enforces it.
host_exposure = functools.partial(Rule, severity="info", exposure=True, repair=("host",))
device_exposure = functools.partial(host_exposure, subject="toolkit", side="device", repair=("toolkit",))


@dataclass(frozen=True, slots=True)
class RuleBook:
    """The rules and trials that apply, by id."""

    rules: dict[str, Rule]
    trials: dict[str, Trial]

    def rule(self, rule_id: str) -> Rule:
        """The rule that a user names. An unknown id raises UsageError."""
        if rule := self.rules.get(rule_id.strip().lower()):
            return rule
        raise unknown("rule id", rule_id, self.rules)

    def optimiser_trials(self) -> list[Trial]:
        """The trials that can forbid Release."""
        proving = {rule.trial for rule in self.rules.values() if rule.compares_build_types}
        return [trial for trial in self.trials.values() if trial.id in proving]

    def with_patterns(self, side: Side) -> list[Rule]:
        """The rules of the rare miscompiles that can be proved on one side."""
        return [rule for rule in self.rules.values() if rule.pattern and rule.side == side]
