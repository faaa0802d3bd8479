"""`psylm fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import psylm
from psylm.errors import check_option


def fit(
    formula: Annotated[str, typer.Argument(help='In lme4\'s notation: "log(rt) ~ condition + (1 | subject)".')],
    file: Annotated[Path, typer.Argument(help="A table: CSV, TSV, XLSX, Parquet, RDS or RDA.")],
    family: Annotated[str, typer.Option(help="gaussian, binomial or poisson.")] = "gaussian",
    reml: Annotated[bool, typer.Option("--reml/--ml", help="The criterion of a Gaussian model.")] = True,
    contrasts: Annotated[str, typer.Option(help="centred, treatment, sum, helmert or successive.")] = "centred",
    simplify: Annotated[
        list[str] | None, typer.Option(help="A step allowed while the fit is singular: correlations or slopes.")
    ] = None,
    engine: Annotated[str, typer.Option(help="psylm, or pymer4 for R's lme4.")] = "psylm",
    memory_limit: Annotated[float | None, typer.Option(help="Refuse a model that needs more GB.")] = None,
    anova: Annotated[bool, typer.Option("--anova", help="Also print type III tests.")] = False,
    means: Annotated[list[str] | None, typer.Option(help="Also print the marginal means of this factor.")] = None,
    scale: Annotated[str, typer.Option(help="Of those means: response or model.")] = "response",
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the coefficients to this table.")] = None,
) -> None:
    """Fit a mixed model to a table, and print its summary."""
    from psylm.analysis.models import read_for_formula

    check_option("family", family, ("gaussian", "binomial", "poisson"))
    if output and output.resolve() == file.resolve():
        raise psylm.PsylmError(f"The coefficients would overwrite the data in {file}. Give --output another name.")
    options: dict[str, Any] = {"contrasts": contrasts, "simplify": simplify or (), "engine": engine}
    options |= {"memory_limit": memory_limit} if memory_limit is not None else {}
    data = read_for_formula(file, formula)
    if family == "gaussian":
        result = psylm.lmer(formula, data, reml=reml, **options)
    else:
        result = psylm.glmer(formula, data, family=family, **options)
    print(result)
    if output:
        psylm.write_table(result.coefs.reset_index().assign(**{"simulated": True} if result.simulated else {}), output)
    if anova:
        print("\nType III tests:", result.anova().to_string(float_format="{:.4g}".format), sep="\n")
    if means:
        table = result.marginal_means(means, scale=scale)
        print(
            f"\nMarginal means, on the {scale}'s scale:",
            table.to_string(index=False, float_format="{:.5g}".format),
            sep="\n",
        )
