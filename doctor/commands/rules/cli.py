"""`gpudoctor rules`."""

from typing import Annotated

import typer

from gpudoctor.cli.declare import Command, examples, finish, format_option
from gpudoctor.cli.shared import Config, rule_ids
from gpudoctor.cli.terminal import notify
from gpudoctor.commands.rules.flow import reference
from gpudoctor.commands.rules.outline import outline
from gpudoctor.engine.config import load_project
from gpudoctor.report.formats import Reporter

app = typer.Typer(add_completion=False)


@app.command(cls=Command, epilog=examples("gpudoctor rules", "gpudoctor rules gcc-store-merging"))
def rules(
    rule_id: Annotated[str | None, typer.Argument(metavar="[ID]", autocompletion=rule_ids)] = None,
    output: Annotated[str, format_option(("text", "json", "markdown"))] = "text",
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Explain every rule.")] = False,
    config: Config = None,
) -> None:
    """List the rules, or explain one."""
    pages = reference(load_project(config, notify)[1], rule_id, verbose)
    finish(Reporter(output, outline).render(pages, verbose), ok=True)
