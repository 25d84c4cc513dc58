"""The parts of a source that are compiled whatever a header that does not exist yet will define."""

import re
from collections.abc import Sequence

from gpudoctor.system.files import read_if_present

_DIRECTIVE = re.compile(r"(?m)^[ \t]*#[ \t]*(?:(if)(?:ndef[ \t]+(\w+)\s*#[ \t]*define[ \t]+\2\b)?|endif).*")
_INCLUDE = re.compile(r'(?m)^[ \t]*#[ \t]*include[ \t]*["<](.*?)[">]')


def outside_conditions(text: str) -> str:
    """The text less all that stands between an #if and its #endif. An include guard is no condition."""
    kept, start = [], 0
    are_guards: list[bool] = []
    for directive in _DIRECTIVE.finditer(text):
        if all(are_guards):
            kept.append(text[start : directive.start()])
        are_guards = [*are_guards, bool(directive[2])] if directive[1] else are_guards[:-1]
        start = directive.end()
    return "".join(kept) + text[start:]


def surely_included(source: str, files: Sequence[str]) -> tuple[list[str], set[str]]:
    """Those of the files that the source reaches under no condition, and the names that they include under none."""
    reached, names = [source], set[str]()
    for file in reached:
        for name in set(_INCLUDE.findall(outside_conditions(read_if_present(file)))) - names:
            names.add(name)
            ending = "/" + re.sub(r"^(\.\.?/)+", "", name)
            reached += [each for each in files if each.endswith(ending) and each not in reached]
    return reached, names
