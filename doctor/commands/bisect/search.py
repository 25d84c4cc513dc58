"""Narrowing a failure down to a side, a level and the fewest flags."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from gpudoctor.commands.bisect import candidates
from gpudoctor.commands.bisect.candidates import CHANGES_MEANING
from gpudoctor.commands.bisect.result import Verdict
from gpudoctor.commands.bisect.runner import VariantRunner
from gpudoctor.commands.bisect.variant import OptionList, Variant, device_options, host_options
from gpudoctor.model.report import Side

T = TypeVar("T")
_LEVELS: tuple[str, ...] = ("-O0", "-O1", "-O2", "-O3")
# The search stops here, which leaves builds for other compilers and the last check within 40.
_SEARCH_BUILDS = 34


class FlagChange(NamedTuple):
    """A cure that the search found: options to add, or some of the user's to remove."""

    add: OptionList = ()
    remove: OptionList = ()
    # What the kind of cure says about the fault, if anything.
    implies: Verdict | None = None


def smallest(items: Sequence[T], works: Callable[[tuple[T, ...]], bool]) -> tuple[T, ...]:
    """A minimal subset that works, given that all the items together do. Earlier items are preferred."""
    needed: tuple[T, ...] = ()
    while items and not (needed and works(needed)):
        low, high = 1, len(items)
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if works((*items[:middle], *needed)) else (middle + 1, high)
        needed, items = (items[low - 1], *needed), items[: low - 1]
    return needed


def find_side(runner: VariantRunner, debug: Variant, release: Variant) -> Side:
    """Whether the failure follows the device's flags or the host's."""
    device_alone = replace(debug, device=release.device, own_device_flags=True)
    return "device" if runner.subject.has_device_code and not runner.passes(device_alone) else "host"


def guilty_files(runner: VariantRunner, debug: Variant, release: Variant) -> tuple[str, ...]:
    """The fewest sources that, built as in Debug, make Release pass. Empty if even all of them do not."""

    def cures(files: tuple[str, ...]) -> bool:
        return runner.passes(replace(debug, files=files, rest=release))

    sources, before = tuple(runner.subject.sources), runner.builds
    if len(sources) > 1:
        sources = smallest(sources, cures) if cures(sources) else ()
    runner.narrowing_builds = runner.builds - before
    return sources


def lowest_failing_level(runner: VariantRunner, release: Variant, side: Side) -> str:
    """The first level of that side at which it fails in the same way: at run time, or by not building."""
    if side == "host":
        names, variants = _LEVELS, [replace(release, level=level) for level in _LEVELS]
    else:
        names = tuple(f"-Xptxas={level}" for level in _LEVELS)
        variants = [*(release.plus(side, device_options(name)) for name in names[:-1]), release]
    builds = runner.outcome(release.rest or release).build.ok
    failing = (
        n for n, t in zip(names, runner.outcomes(variants), strict=True) if not t.passed and t.build.ok == builds
    )
    return next(failing, runner.subject.own_level)


def guilty_flags(runner: VariantRunner, release: Variant, side: Side) -> OptionList:
    """The user's flags without which Release passes."""
    given = release.on(side)
    if not given or not runner.passes(release.having(side, ())):
        return ()
    return smallest(
        given, lambda removed: runner.passes(release.having(side, tuple(o for o in given if o not in removed)))
    )


def find_cure(
    runner: VariantRunner, release: Variant, side: Side, level: str, guilty: OptionList, known: Sequence[OptionList]
) -> FlagChange:
    """The fewest flags with which Release passes, the most telling kind first. `known` are the rule book's cures."""

    def cures(extra: OptionList) -> bool:
        return runner.builds - runner.narrowing_builds < _SEARCH_BUILDS and runner.passes(release.plus(side, extra))

    changes_meaning = any(CHANGES_MEANING.search(option.words[0]) for option in guilty)
    for group, implies in _groups(runner, side, level, changes_meaning, known):
        if group and cures(group) and runner.passes(release.plus(side, found := smallest(group, cures))):
            return FlagChange(found, (), implies)
    if guilty:
        return FlagChange((), guilty, "flag-semantics" if changes_meaning else None)
    if side == "device":
        working = (flag for flag in candidates.DEVICE_LEVELS if cures(device_options(flag)))
        return FlagChange(device_options(next(working, "-G")))
    # Below -O1 lies Debug, which is no cure for Release.
    return FlagChange(host_options(*(_LEVELS[1 : _LEVELS.index(level)] if level in _LEVELS else _LEVELS[1:2])[-1:]))


def _groups(
    runner: VariantRunner, side: Side, level: str, changes_meaning: bool, known: Sequence[OptionList]
) -> Iterator[tuple[OptionList, Verdict | None]]:
    host, workspace = runner.facts.host, runner.workspace
    if side == "device":
        yield device_options(*candidates.DEVICE_FLOATING_POINT), "flag-semantics"
        return
    if changes_meaning or runner.subject.has_own_fast_math:
        yield candidates.accepted(candidates.HOST_FLOATING_POINT, host, workspace), "flag-semantics"
    if not changes_meaning:
        yield candidates.accepted(candidates.LANGUAGE_RULES, host, workspace), "undefined-behaviour"
        yield host_options("-UNDEBUG", candidates.CONTRACTION), "flag-semantics"
        yield from ((cure, None) for cure in known)
        if host.family == "gcc":
            yield candidates.gcc_optimisations(host, level, workspace), None
