"""psylm's own engine: from a model with random terms to its estimates."""

import numpy as np

from psylm.errors import PsylmError
from psylm.mixed.covariance import Covariance
from psylm.mixed.design import Design
from psylm.mixed.estimates import Estimates
from psylm.mixed.families import Family
from psylm.mixed.gaussian import GaussianPoint, Response
from psylm.mixed.identification import check_counts, check_identified
from psylm.mixed.laplace import Expansion, LaplacePoint
from psylm.mixed.model import Model
from psylm.mixed.newton import minimise
from psylm.mixed.ordinary import OrdinaryEngine
from psylm.mixed.products import LARGE, blas_threads
from psylm.mixed.separation import plain_fit
from psylm.mixed.starting import backfitted


class Engine:
    """A model's design, checked and reduced once, for fitting any number of responses."""

    def __init__(self, model: Model, reml: bool) -> None:
        check_counts(model)
        self.model, self.reml = model, reml
        with blas_threads():
            self.design = Design(model)
            self.cross = self.design.cross_products()
            check_identified(model, self.design, self.cross)

    def estimate(self, family: Family, similar: Estimates | None = None, *, tests: bool = True) -> Estimates:
        """Fit a response, starting from the estimates for a `similar` one. Without `tests`, `vcov` is NaN."""
        design, terms = self.design, self.model.random
        with blas_threads(design.multiplications):
            try:
                point, optimum = minimise(self.start(family, similar))
                vcov, sensitivities = point.uncertainty() if tests else (design.to_coefficients * np.nan, None)
            except np.linalg.LinAlgError as error:
                raise PsylmError(f"The model cannot be computed: {error}. Look for extreme values.") from error
        back, columns = design.to_coefficients, [design.places[number][1] for number in range(len(terms))]
        unsettled = (
            str(t) for t, span in zip(terms, columns, strict=True) if optimum.unsettled in range(span.start, span.stop)
        )
        return Estimates(
            coefficients=back @ point.coefficients,
            vcov=back @ vcov @ back.T,
            sensitivities=None if sensitivities is None else back @ sensitivities @ back.T,
            sigma=float(np.sqrt(point.variance)),
            deviance=float(point.deviance + family.constant()),
            covariances=tuple(point.variance * matrix for matrix in design.term_covariances(optimum.covariance)),
            ranks=tuple(int(np.count_nonzero(optimum.covariance.scales[span])) for span in columns),
            unconverged=next(unsettled, ""),
        )

    def start(self, family: Family, similar: Estimates | None = None) -> GaussianPoint | LaplacePoint:
        """Where the search begins."""
        design, offset = self.design, self.model.offset
        gaussian = family.name == "gaussian"
        covariance = Covariance.from_root(design.sizes, np.eye(sum(design.sizes)) * (1.0 if gaussian else 0.5))
        if similar:
            covariance = design.covariance(similar.relative_covariances).at_least(0.05)
        if gaussian:
            response = Response.of(design, family.values - offset)
            if not similar and design.multiplications >= LARGE:
                covariance = backfitted(design, self.cross, response)
            return GaussianPoint(design, self.cross, response, self.reml, covariance)
        fixed = plain_fit(self.model, family, design.fixed)
        expansion = Expansion.about(design.fixed @ fixed + offset, design, family)
        return LaplacePoint(design, family, offset, fixed, covariance, expansion)


def engine_for(model: Model, reml: bool) -> Engine | OrdinaryEngine:
    """The engine for a model with random terms, or the one for a model without."""
    return Engine(model, reml) if model.random else OrdinaryEngine(model)
