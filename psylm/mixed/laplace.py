"""The Laplace approximation to the deviance of a binomial or Poisson mixed model, with its exact gradient."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from psylm.mixed.covariance import Covariance
from psylm.mixed.design import CrossProducts, Design
from psylm.mixed.elimination import Elimination
from psylm.mixed.families import Family
from psylm.mixed.newton import Point, inverse_root

MODE_TOLERANCE = 1e-7
REMEMBERED_STEPS = 8


class Expansion(NamedTuple):
    """The likelihood's quadratic expansion about a linear predictor."""

    linear: np.ndarray
    mean: np.ndarray
    weights: np.ndarray
    cross: CrossProducts

    @classmethod
    def about(cls, linear: np.ndarray, design: Design, family: Family) -> "Expansion":
        mean, weights = family.moments(linear)
        return cls(linear, mean, weights, design.cross_products(weights))


class Mode(NamedTuple):
    """The most likely random effects, given the parameters."""

    spherical: np.ndarray
    penalised_deviance: float
    expansion: Expansion
    elimination: Elimination


def find_mode(design: Design, family: Family, fixed_part: np.ndarray, covariance: Covariance, start: Expansion) -> Mode:
    """Penalised iteratively reweighted least squares, from the expansion of a nearby solution."""
    expansion, spherical, reached = start, np.zeros(design.n_effects), fixed_part
    distance = np.inf

    def penalised(spherical: np.ndarray, linear: np.ndarray) -> float:
        return family.deviance(linear) + spherical @ spherical

    for _ in range(60):
        elimination = Elimination(design, expansion.cross, covariance, restricted=False)
        working = expansion.weights * (expansion.linear - fixed_part) + family.values - expansion.mean
        proposal = elimination.solve(design.turn(design.project(working), covariance.axes))[0]
        linear = fixed_part + design.expand(elimination.effects(proposal))
        previous, distance = distance, np.abs(linear - expansion.linear).max()
        if distance < MODE_TOLERANCE or previous < distance < 1e-4:  # with huge counts, rounding sets the floor
            return Mode(proposal, penalised(proposal, linear), expansion, elimination)
        if distance > 0.5:  # a shorter step changes the weights too little to overshoot
            to_beat = penalised(spherical, reached)
            while penalised(proposal, linear) > to_beat and np.abs(linear - reached).max() > MODE_TOLERANCE:
                proposal, linear = (proposal + spherical) / 2, (linear + reached) / 2
        expansion, spherical, reached = Expansion.about(linear, design, family), proposal, linear
    raise np.linalg.LinAlgError("the random effects' mode was not found")


class _Visit(NamedTuple):
    """What the quasi-Newton update needs of a point, in coordinates that do not turn."""

    fixed: np.ndarray
    covariance: np.ndarray
    fixed_gradient: np.ndarray
    covariance_gradient: np.ndarray


class LaplacePoint(Point):
    """The deviance at one value of the fixed effects and the covariance."""

    variance = 1.0

    def __init__(
        self,
        design: Design,
        family: Family,
        offset: np.ndarray,
        fixed: np.ndarray,
        covariance: Covariance,
        start: Expansion,
        path: tuple[_Visit, ...] = (),
    ) -> None:
        self.design, self.family, self.offset, self.path = design, family, offset, path
        self.fixed, self.covariance = fixed, covariance
        self.mode = find_mode(design, family, design.fixed @ fixed + offset, covariance, start)
        self.deviance = self.mode.penalised_deviance + self.mode.elimination.log_determinant

    def at(self, fixed: np.ndarray, covariance: Covariance) -> Self:
        path = (*self.path, self._visit)[-REMEMBERED_STEPS:]
        return type(self)(self.design, self.family, self.offset, fixed, covariance, self.mode.expansion, path)

    @cached_property
    def _visit(self) -> _Visit:
        (fixed, matrix), axes = self.gradient, self.covariance.axes
        return _Visit(self.fixed, self.covariance.matrix, fixed, axes @ matrix @ axes.T)

    def _project(self, vector: np.ndarray) -> np.ndarray:
        return self.design.turn(self.design.project(vector), self.covariance.axes)

    @cached_property
    def _projection(self) -> np.ndarray:
        return self._project(self.family.values - self.mode.expansion.mean)

    @cached_property
    def gradient(self) -> tuple[np.ndarray, np.ndarray]:
        (_, mean, weights, _), elimination = self.mode.expansion, self.mode.elimination
        # The determinant depends on the parameters through the weights too, directly and by way of the mode.
        direct = self.family.weight_slope(mean, weights) * elimination.leverages()
        total = direct - weights * self.design.expand(elimination.effects(elimination.solve(self._project(direct))[0]))
        products = elimination.level_products(self._project(total) - self._projection, self._projection)
        fixed = self.design.fixed.T @ (total - 2 * (self.family.values - mean))
        return fixed, elimination.level_sums() + (products + products.T) / 2

    @cached_property
    def _information(self) -> np.ndarray:
        """The average information of the linear model that holds at the current weights."""
        random, through_fixed = self.mode.elimination.information(self._projection)
        joint = np.vstack([self.mode.elimination.fixed_root, through_fixed.T])
        information = 2 * joint @ joint.T
        information[len(self.fixed) :, len(self.fixed) :] += random
        return information

    def curvature(self, near: bool) -> np.ndarray:
        """The average information, corrected near the optimum by BFGS updates from the latest steps."""
        curvature, (a, b) = self._information, self.covariance.entries
        for earlier in self.path if near else ():
            fixed, matrix, fixed_gradient, gradient = (
                np.subtract(*two) for two in zip(self._visit, earlier, strict=True)
            )
            step = np.concatenate([fixed, self.covariance.along_axes(matrix) / (1 + (a == b))])
            change = np.concatenate([fixed_gradient, 2 * self.covariance.along_axes(gradient)])
            expected = curvature @ step
            if 0 < (promised := expected @ step) < 10 and change @ step > 0.05 * promised:
                curvature = (
                    curvature + np.outer(change, change) / (change @ step) - np.outer(expected, expected) / promised
                )
        return curvature

    @property
    def coefficients(self) -> np.ndarray:
        """The effects of the design's orthogonal fixed columns."""
        return self.fixed

    def uncertainty(self) -> tuple[np.ndarray, None]:
        """The covariance of `coefficients`, from differences of the gradient in all parameters, as in lme4."""
        size, slope = len(self.per_step), self.slope(self.covariance)
        lengths = np.minimum(1e-4, 1e-2 / np.sqrt(np.maximum(1.0, self.in_steps(self._information).diagonal())))
        curvature = np.zeros((size, size))
        for number in np.flatnonzero(self.per_step > 1e-3):
            neighbour = self.at(*self.moved(lengths * (np.arange(size) == number)))
            curvature[number] = (neighbour.slope(self.covariance) - slope) / (lengths[number] * self.per_step[number])
        root = inverse_root(self.in_steps((curvature + curvature.T) / 2))[: len(self.fixed)]
        return 2 * root @ root.T, None
