"""The `psylm` command: argument parsing and printing, no logic."""

import importlib
import io
import pkgutil
import sys
import warnings

import typer

from psylm.errors import PsylmError


def main(arguments: list[str] | None = None) -> None:
    """Run the command line. An expected failure is one message on standard error, and exit status 1."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(help="Sentence-processing studies from hypothesis to paper.")(lambda: None)
    for module in pkgutil.iter_modules(__path__):
        command = getattr(importlib.import_module(f"{__name__}.{module.name}"), module.name, None)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=module.name)
        elif command:
            app.command(module.name)(command)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that lacks a character must not stop the command
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
        try:
            app(arguments, prog_name="psylm")
        except PsylmError as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(1)
