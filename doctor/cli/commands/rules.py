"""`gpudoctor rules`."""

from pathlib import Path

import click

from gpudoctor.cli.declare import Command, examples, finish, format_option, switch
from gpudoctor.cli.shared import complete_rule_id, config_option
from gpudoctor.cli.terminal import notify
from gpudoctor.report import registry
from gpudoctor.rules.pages import reference
from gpudoctor.workflows.config import load_project


@click.command("rules", cls=Command, epilog=examples("gpudoctor rules", "gpudoctor rules gcc-store-merging"))
@click.argument("rule_id", metavar="[ID]", required=False, shell_complete=complete_rule_id)
@format_option("text|json|markdown")
@switch("-v --verbose", "Explain every rule.")
@config_option()
def command(rule_id: str | None, output: str, verbose: bool, config: Path | None) -> None:
    """List the rules, or explain one."""
    pages = reference(load_project(config, notify)[1], rule_id, verbose)
    finish(registry.load("formats", output).render(pages, verbose), ok=True)
