"""The same model fitted by lme4 and lmerTest, through pymer4."""

import contextlib
import io
from typing import Any

import numpy as np
from scipy import linalg

from psylm.errors import PsylmError
from psylm.mixed.covariance import spans
from psylm.mixed.engine import Engine
from psylm.mixed.estimates import Estimates
from psylm.mixed.model import Model
from psylm.mixed.newton import SINGULAR_SCALE
from psylm.mixed.separation import plain_fit

INSTALL = (
    "conda install -c conda-forge r-lme4 r-lmertest r-emmeans r-broom r-broom.mixed r-report r-performance "
    'r-parameters r-insight r-tibble rpy2, and then, in your copy of psylm, pip install ".[r]"'
)

# lme4 sorts the terms by their numbers of levels, so each block is found again by its first column's name.
_EXTRACT = """function(fit) {
  blocks <- lme4::VarCorr(fit)
  names(blocks) <- sapply(blocks, function(block) rownames(block)[1])
  tested <- is(fit, "lmerModLmerTest")
  record <- fit@optinfo$conv
  list(
    coefficients = lme4::fixef(fit), vcov = as.matrix(vcov(fit)), sigma = sigma(fit),
    deviance = -2 * as.numeric(logLik(fit)), blocks = lapply(blocks, function(block) matrix(block, nrow(block))),
    spread = if (tested) fit@vcov_varpar else 0, jacobian = if (tested) unlist(fit@Jac_list) else 0,
    failure = paste(c(if (record$opt != 0) fit@optinfo$message, grep("converge", record$lme4$messages, value = TRUE)),
                    collapse = "; ")
  )
}"""


def estimate_in_r(model: Model, reml: bool) -> Estimates:
    """Fit with lme4's defaults. R gets the coded columns under plain names, and so none of the user's text."""
    design = Engine(model, reml).design  # refuses what psylm's own engine refuses
    if model.family.name != "gaussian":
        plain_fit(model, model.family, design.fixed)
    formula, columns, blocks = _as_numbers(model)
    result = _run(formula, columns, model.family.name, reml)

    size, sigma = len(model.names), float(result["sigma"][0])
    sensitivities = None
    if model.family.name == "gaussian":
        values, vectors = np.linalg.eigh(np.asarray(result["spread"]) / 2)
        jacobian = np.asarray(result["jacobian"]).reshape(len(values), size, size)
        sensitivities = np.tensordot(vectors * np.sqrt(np.maximum(values, 0)), jacobian, (0, 0))
    found = dict(zip(result["blocks"].names, map(np.array, result["blocks"]), strict=True))
    covariances = tuple(linalg.block_diag(*(found[name] for name in names)) for names in blocks)
    scales = design.covariance([matrix / sigma**2 for matrix in covariances]).scales
    return Estimates(
        coefficients=np.array(result["coefficients"]),
        vcov=np.array(result["vcov"]),
        sensitivities=sensitivities,
        sigma=sigma,
        deviance=float(result["deviance"][0]),
        covariances=covariances,
        ranks=tuple(int((scales[design.places[number][1]] >= SINGULAR_SCALE).sum()) for number in range(len(blocks))),
        unconverged=f"the search, of which lme4 says: {result['failure'][0]}" if result["failure"][0] else "",
    )


def _as_numbers(model: Model) -> tuple[str, dict[str, np.ndarray], list[list[str]]]:
    """The model as an R formula on numeric columns, and the first column of each term's blocks."""
    family = model.family
    columns = {f"x{number}": column for number, column in enumerate(model.fixed.T)}
    terms, blocks = ["0", *columns, "offset(shift)"], []
    columns |= {"y": family.values, "others": family.trials - family.values, "shift": model.offset}
    for number, term in enumerate(model.random):
        names = [f"z{number}_{column}" for column in range(len(term.names))]
        columns |= {f"g{number}": term.codes.astype(np.int32), **dict(zip(names, term.values.T, strict=True))}
        terms += [f"(0 + {' + '.join(names[block])} | g{number})" for block in spans(term.block_sizes)]
        blocks.append([names[block.start] for block in spans(term.block_sizes)])
    return f"{'cbind(y, others)' if family.name == 'binomial' else 'y'} ~ {' + '.join(terms)}", columns, blocks


def _run(formula: str, columns: dict[str, np.ndarray], family: str, reml: bool) -> dict[str, Any]:
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            import polars
            import rpy2.robjects as robjects
            from pymer4 import tidystats
            from rpy2.rinterface_lib import callbacks, embedded
    except Exception as error:  # rpy2 fails in many ways where R or one of its packages is missing
        raise PsylmError(f'engine="pymer4" needs R and pymer4, which did not load ({error}). Run: {INSTALL}') from error
    table = polars.DataFrame(columns)
    try:
        # What R would print about singularity and convergence is reported by the fit instead.
        with callbacks.replace_in_module(callbacks, "consolewrite_warnerror", lambda _: None):
            if family == "gaussian":
                fit = tidystats.lmer(formula, table, REML=reml)
            else:
                fit = tidystats.glmer(formula, table, family=family)
            result = robjects.r(_EXTRACT)(fit)
    except embedded.RRuntimeError as error:
        raise PsylmError(f"lme4 could not fit the model: {error}") from error
    return dict(zip(result.names, result, strict=True))
