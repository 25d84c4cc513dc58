"""A rule for gpudoctor.toml that keeps a toolchain out of Release."""

import json

from gpudoctor.model.facts import Facts
from gpudoctor.model.results import Side


def project_rule(rule_id: str, title: str, side: Side, facts: Facts, remedy: str = "") -> str:
    tool, version = ("nvcc", facts.toolkit.version) if side == "device" else (facts.host.family, facts.host.version)
    lines = [
        "[[rule]]",
        f"id = {_string(rule_id)}",
        f"title = {_string(title)}",
        f"when = {{ {tool} = {_string('==' + version)} }}",
        "forbids-release = true",
        f"side = {_string(side)}",
    ]
    return "\n".join(lines + [f"remedy = [{{ text = {_string(remedy)} }}]"] * bool(remedy))


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
