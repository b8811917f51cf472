"""The `wakeline` command with every subcommand loaded, from which the site makes its command reference."""

from pkgutil import resolve_name

from cyclopts import App, Parameter

from wakeline.cli.main import COMMANDS

app = App(name="wakeline", default_parameter=Parameter(negative=()))
for name, (target, _) in COMMANDS.items():
    app.command(resolve_name(f"wakeline.cli.{target}"), name=name)
