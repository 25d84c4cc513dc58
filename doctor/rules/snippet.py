"""A rule for gpudoctor.toml that keeps a toolchain out of Release."""

import json

from gpudoctor.model.facts import Facts
from gpudoctor.model.report import Side


def project_rule(rule_id: str, title: str, side: Side, facts: Facts, remedy: str = "") -> str:
    """The rule's TOML, for this very version of the compiler on that side."""
    tool, version = ("nvcc", facts.toolkit.version) if side == "device" else (facts.host.family, facts.host.version)
    lines = [
        "[[rule]]",
        f"id = {_string(rule_id)}",
        f"title = {_string(title)}",
        f"when = {{ {tool} = {_string('==' + version)} }}",
        "forbids-release = true",
        f"side = {_string(side)}",
    ]
    if remedy:
        lines.append(f"remedy = [{{ text = {_string(remedy)} }}]")
    return "\n".join(lines)


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
