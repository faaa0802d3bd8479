"""psylm's own engine: from a model with random terms to its estimates."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from psylm.errors import PsylmError
from psylm.mixed.covariance import Covariance
from psylm.mixed.design import Design
from psylm.mixed.estimates import Estimates
from psylm.mixed.families import Family
from psylm.mixed.gaussian import GaussianPoint, Response
from psylm.mixed.identification import check_counts, check_identified
from psylm.mixed.laplace import Expansion, LaplacePoint
from psylm.mixed.model import Model
from psylm.mixed.newton import Optimum, minimise
from psylm.mixed.separation import plain_fit

THREADS_ABOVE_OPERATIONS = 1e9

_thread_pools = cache(ThreadpoolController)


@contextmanager
def blas_threads(operations: float = 0) -> Iterator[None]:
    """Use one thread for small work: NumPy and SciPy each have a pool, and idle workers spin against each other."""
    with _thread_pools().limit(limits=1 if operations < THREADS_ABOVE_OPERATIONS else None, user_api="blas"):
        yield


class Engine:
    """A model's design, checked and reduced once, for fitting any number of responses."""

    def __init__(self, model: Model, reml: bool) -> None:
        check_counts(model)
        self.model, self.reml = model, reml
        with blas_threads():
            self.design = Design(model)
            self.cross = self.design.cross_products()
            check_identified(model, self.design, self.cross)
        self.operations = self.design.n_effects * len(self.cross.rest) ** 2

    def search(self, family: Family, start: Estimates | None = None) -> tuple[GaussianPoint | LaplacePoint, Optimum]:
        """Minimise the deviance of a response, from the estimates for a similar one if there are any."""
        design = self.design
        covariance = Covariance.from_root(design.sizes, np.eye(sum(design.sizes)) * (1 if family.name == "gaussian" else 0.5))
        if start is not None:
            known = design.covariance(start.relative_covariances)
            covariance = Covariance(design.sizes, known.axes, np.maximum(known.scales, 0.05))
        try:
            if family.name == "gaussian":
                response = Response.of(design, family.values - self.model.offset)
                return minimise(GaussianPoint(design, self.cross, response, self.reml, covariance))
            fixed = plain_fit(self.model, family, design.fixed)
            expansion = Expansion.about(design.fixed @ fixed + self.model.offset, design, family)
            return minimise(LaplacePoint(design, family, self.model.offset, fixed, covariance, expansion))
        except np.linalg.LinAlgError as error:
            raise PsylmError(f"The model cannot be computed ({error}). Look for extreme values.") from error

    def estimate(self) -> Estimates:
        """Fit the model's own response."""
        design, terms = self.design, self.model.random
        with blas_threads(self.operations):
            point, optimum = self.search(self.model.family)
            vcov, sensitivities = point.uncertainty()
        back, columns = design.to_coefficients, [design.places[number][1] for number in range(len(terms))]
        unsettled = -1 if optimum.unsettled is None else optimum.unsettled
        return Estimates(
            coefficients=back @ point.coefficients,
            vcov=back @ vcov @ back.T,
            sensitivities=None if sensitivities is None else back @ sensitivities @ back.T,
            sigma=float(np.sqrt(point.variance)),
            deviance=float(point.deviance + self.model.family.constant()),
            covariances=tuple(point.variance * matrix for matrix in design.term_covariances(optimum.covariance)),
            ranks=tuple(int(np.count_nonzero(optimum.covariance.scales[span])) for span in columns),
            unconverged="".join(str(t) for t, span in zip(terms, columns, strict=True) if span.start <= unsettled < span.stop),
        )
