"""What every engine returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Estimates:
    """A model's parameters, in the units of its own columns.

    Attributes:
        coefficients: β.
        vcov: β's covariance.
        sensitivities: Matrices S_t such that a contrast c has Satterthwaite's 1/df = Σ (c′S_t c / c′ vcov c)².
            None where tests are asymptotic.
        sigma: The residual standard deviation; 1 for binomial and Poisson models.
        deviance: −2 log-likelihood, or the REML criterion.
        covariances: The covariance of each random term.
        ranks: Their ranks.
        unconverged: What was still changing when the search ended; empty after convergence.
    """

    coefficients: np.ndarray
    vcov: np.ndarray
    sensitivities: np.ndarray | None
    sigma: float
    deviance: float
    covariances: tuple[np.ndarray, ...] = ()
    ranks: tuple[int, ...] = ()
    unconverged: str = ""

    @property
    def relative_covariances(self) -> list[np.ndarray]:
        """The random terms' covariances, in units of the residual variance."""
        return [covariance / self.sigma**2 for covariance in self.covariances]
