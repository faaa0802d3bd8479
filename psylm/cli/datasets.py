"""`psylm datasets`: list, describe and fetch the public data sets."""

from pathlib import Path
from typing import Annotated

import typer

import psylm

datasets = typer.Typer(help="List, describe and fetch public data sets.", invoke_without_command=True)
Name = Annotated[str, typer.Argument(help="A name from `psylm datasets list`, or a manifest file.")]


@datasets.callback()
def _default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_()


@datasets.command("list")
def list_() -> None:
    """List the data sets, with their licences and how many of their files are on this machine."""
    from psylm.humans.catalogue import list_datasets

    for row in list_datasets().itertuples():
        print(f"{row.Index:<18}{row.title}")
        print(f"{'':<18}parts: {', '.join(row.parts)}; files here: {row.present} of {row.files}; {row.licence}")


@datasets.command()
def describe(name: Name) -> None:
    """Show a data set's citation, licence, parts and mended traps."""
    from psylm.humans.catalogue import describe_dataset

    print(describe_dataset(name))


@datasets.command()
def fetch(
    name: Name,
    part: Annotated[str | None, typer.Option(help="Fetch only what this part needs.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also write the loaded table here.")] = None,
) -> None:
    """Download and verify a data set, and print where its files lie."""
    from psylm.humans.catalogue import fetch_dataset

    print(*fetch_dataset(name, part), sep="\n")
    if output:
        psylm.write_table(psylm.load_dataset(name, part), output)
