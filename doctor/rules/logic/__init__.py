"""The rules that need logic. A rule names one of these functions in its `check` key."""

from collections.abc import Callable, Iterator

from gpudoctor.model.facts import Facts
from gpudoctor.model.match import RuleMatch
from gpudoctor.model.options import Options
from gpudoctor.rules.logic import architectures, driver, python, tools


def raised_elsewhere(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    """For rules that a trial's or the operator suite's outcome raises directly."""
    return iter(())


CHECKS: dict[str, Callable[[Facts, Options], Iterator[RuleMatch]]] = {
    name: function
    for module in (architectures, driver, python, tools)
    for name, function in vars(module).items()
    if getattr(function, "__module__", None) == module.__name__ and not name.startswith("_")
} | {"raised_elsewhere": raised_elsewhere}
