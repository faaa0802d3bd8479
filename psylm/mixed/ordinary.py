"""The engine for formulas without random terms: statsmodels' OLS and GLM."""

import numpy as np

from psylm.errors import PsylmError
from psylm.mixed.estimates import Estimates
from psylm.mixed.families import Family
from psylm.mixed.model import Model
from psylm.mixed.responses import check_residual
from psylm.mixed.separation import plain_fit


class OrdinaryEngine:
    """Fits on orthogonal columns, so that badly scaled predictors lose no precision."""

    def __init__(self, model: Model) -> None:
        if not model.names:
            raise PsylmError("The formula has neither fixed nor random effects, so there is nothing to fit.")
        self.model, self.back = model, model.rank.orthogonaliser(len(model.fixed))
        self.fixed = model.fixed @ self.back

    def estimate(self, family: Family, similar: Estimates | None = None, *, tests: bool = True) -> Estimates:
        """Fit a response. The other arguments save time in `Engine`, and here there is none to save."""
        from statsmodels.genmod import families
        from statsmodels.genmod.generalized_linear_model import GLM
        from statsmodels.regression.linear_model import OLS

        offset = self.model.offset
        if family.name == "gaussian":
            result = OLS(family.values - offset, self.fixed).fit()
            check_residual(result.ssr, family.values)
        else:
            start = plain_fit(self.model, family, self.fixed)
            counts = np.column_stack([family.values, family.trials - family.values])
            response, kind = (
                (counts, families.Binomial()) if family.name == "binomial" else (family.values, families.Poisson())
            )
            result = GLM(response, self.fixed, kind, offset).fit(start, tol=1e-10)
        vcov = self.back @ result.cov_params() @ self.back.T
        return Estimates(
            coefficients=self.back @ result.params,
            vcov=vcov,
            sensitivities=vcov[None] / np.sqrt(result.df_resid) if family.name == "gaussian" else None,
            sigma=float(np.sqrt(result.scale)),
            deviance=float(-2 * result.llf),
            unconverged="" if getattr(result, "converged", True) else "the fixed effects",
        )
