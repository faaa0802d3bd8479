"""The profiled deviance of a linear mixed model (Bates et al. 2015), with its exact derivatives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from psylm.mixed.covariance import Covariance
from psylm.mixed.design import CrossProducts, Design
from psylm.mixed.elimination import Elimination
from psylm.mixed.newton import Point, inverse_root
from psylm.mixed.responses import check_residual


@dataclass(frozen=True)
class Response:
    """A response's cross-products, after least squares has taken out what would only cost precision."""

    least_squares: np.ndarray
    random: np.ndarray
    fixed: np.ndarray
    squares: float

    @classmethod
    def of(cls, design: Design, values: np.ndarray) -> "Response":
        least_squares = design.fixed.T @ values / design.rows
        residual = values - design.fixed @ least_squares
        squares = float(residual @ residual)
        check_residual(squares, values)
        return cls(least_squares, design.project(residual), design.fixed.T @ residual, squares)


class GaussianPoint(Point):
    """The deviance at one covariance, with the fixed effects and the residual variance profiled out."""

    fixed = np.empty(0)

    def __init__(
        self, design: Design, cross: CrossProducts, response: Response, reml: bool, covariance: Covariance
    ) -> None:
        self.design, self.cross, self.response, self.reml, self.covariance = design, cross, response, reml, covariance
        self.elimination = Elimination(design, cross, covariance, restricted=reml)
        self.right = design.turn(response.random, covariance.axes)
        self.spherical, self.correction, explained = self.elimination.solve(self.right, response.fixed)
        self.squares = response.squares - explained
        if not self.squares > 0:
            raise np.linalg.LinAlgError("no residual is left")
        self.df = design.rows - reml * design.fixed.shape[1]
        self.variance = self.squares / self.df
        self.deviance = self.elimination.log_determinant + self.df * (1 + np.log(2 * np.pi * self.variance))
        if reml:  # the criterion is that of the model's own X, not of the orthogonal one
            self.deviance -= 2 * np.log(np.abs(design.to_coefficients.diagonal())).sum()

    def at(self, fixed: np.ndarray, covariance: Covariance) -> Self:
        return type(self)(self.design, self.cross, self.response, self.reml, covariance)

    @property
    def coefficients(self) -> np.ndarray:
        """The effects of the design's orthogonal fixed columns."""
        return self.response.least_squares + self.correction

    @cached_property
    def _projection(self) -> np.ndarray:
        """a = Z′Py, in residual standard deviations."""
        projection = self.elimination.residual_projection(self.right, self.spherical, self.correction)
        return projection / np.sqrt(self.variance)

    @cached_property
    def _observed(self) -> np.ndarray:
        return self.elimination.level_products(self._projection, self._projection)

    @cached_property
    def gradient(self) -> tuple[np.ndarray, np.ndarray]:
        return self.fixed, self.elimination.level_sums() - self._observed

    @cached_property
    def _squares_slope(self) -> np.ndarray:
        """The derivative of −log(residual sum of squares) in each entry."""
        return 2 * self._observed[self.covariance.entries] / self.df

    @cached_property
    def _information(self) -> np.ndarray:
        return self.elimination.information(self._projection)[0]

    @cached_property
    def _average_information(self) -> np.ndarray:
        """The Hessian's safe and cheap stand-in (Gilmour et al. 1995)."""
        return self._information - self.df * np.outer(self._squares_slope, self._squares_slope)

    @cached_property
    def exact_curvature(self) -> np.ndarray:
        """The Hessian in entries."""
        return self._average_information + self._information - self.elimination.traces()

    def curvature(self, near: bool) -> np.ndarray:
        return self.exact_curvature if near else self._average_information

    def uncertainty(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariance of `coefficients`, and the sensitivities that give Satterthwaite's (1946) df."""
        unscaled, derivatives = self.elimination.fixed_covariance()
        derivatives = derivatives - self._squares_slope[:, None, None] * unscaled
        directions = inverse_root(self.in_steps(self.exact_curvature)) * self.per_step[:, None]
        sensitivities = np.concatenate(
            [unscaled[None] / np.sqrt(self.df), np.tensordot(directions, derivatives, (0, 0))]
        )
        return self.variance * unscaled, self.variance * sensitivities
