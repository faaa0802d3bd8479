"""Newton's method over covariances, which may be singular, and over any fixed effects that are not profiled out."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from psylm.mixed.covariance import Covariance, spans

MAX_STEPS = 300
# All three are Newton decrements: twice the fall in deviance that the next step promises.
NEAR = 1.0
CONVERGED = 1e-7
STALLED_BY_ROUNDING = 1e-3
FAST = 50
SINGULAR_SCALE = 1e-4


class Point(ABC):
    """A deviance and its derivatives at one value of the parameters: the fixed effects first, then the entries."""

    covariance: Covariance
    fixed: np.ndarray
    deviance: float

    @abstractmethod
    def at(self, fixed: np.ndarray, covariance: Covariance) -> Self:
        """The same deviance at other parameters. Raises `LinAlgError` where it cannot be computed."""

    @property
    @abstractmethod
    def gradient(self) -> tuple[np.ndarray, np.ndarray]:
        """The gradient in the fixed effects, and G, the gradient in Σ along its axes."""

    @abstractmethod
    def curvature(self, near: bool) -> np.ndarray:
        """The Hessian in the fixed effects and entries or, unless `near` the optimum, a safe stand-in."""

    @cached_property
    def per_step(self) -> np.ndarray:
        """The derivative of each parameter in its own step."""
        return np.concatenate([np.ones(len(self.fixed)), self.covariance.entries_per_step])

    def slope(self, frame: Covariance) -> np.ndarray:
        """The gradient in the fixed effects and in the entries of `frame`."""
        fixed, matrix = self.gradient
        if frame is self.covariance:
            return np.concatenate([fixed, 2 * matrix[frame.entries]])
        return np.concatenate([fixed, 2 * frame.along_axes(self.covariance.axes @ matrix @ self.covariance.axes.T)])

    def in_steps(self, curvature: np.ndarray) -> np.ndarray:
        """A Hessian in entries as a Hessian in steps."""
        hessian = curvature * np.outer(self.per_step, self.per_step)
        hessian[len(self.fixed) :, len(self.fixed) :] += self.covariance.bend(self.gradient[1])
        return hessian

    def moved(self, step: np.ndarray) -> tuple[np.ndarray, Covariance]:
        """The parameters one step away."""
        return self.fixed + step[: len(self.fixed)], self.covariance.moved(step[len(self.fixed) :])


class Optimum(NamedTuple):
    """Where the search ended.

    Attributes:
        covariance: The point's covariance, with the variances that were on their way to zero set to zero.
        unsettled: The column of Σ in which the deviance was still falling fastest, or None after convergence.
    """

    covariance: Covariance
    unsettled: int | None


P = TypeVar("P", bound=Point)


def minimise(point: P) -> tuple[P, Optimum]:
    """Descend from a point to a local minimum of the deviance."""
    near, decrement = False, np.inf
    for _ in range(MAX_STEPS):
        previous, (step, decrement) = decrement, _newton_step(point, near)
        # The cheap curvature serves for as long as it converges fast, but the last word is the exact one's.
        if near != (decrement < NEAR and (near or not CONVERGED < decrement < previous / FAST)):
            near = not near
            step, decrement = _newton_step(point, near)
        better = _first_better(point, _halvings(point, step, decrement)) if decrement > CONVERGED else None
        if better is None and decrement < STALLED_BY_ROUNDING:
            better = _first_better(point, _escapes(point), by=CONVERGED)
            if better is None:
                return point, Optimum(_settled(point, step), None)
        if better is None:
            break
        point = better
    promise = np.abs(_newton_step(point, near)[0] * point.per_step * point.slope(point.covariance))[len(point.fixed) :]
    return point, Optimum(point.covariance, int(point.covariance.entries[0][promise.argmax()]))


def _newton_step(point: Point, near: bool) -> tuple[np.ndarray, float]:
    gradient = point.per_step * point.slope(point.covariance)
    values, vectors = np.linalg.eigh(point.in_steps(point.curvature(near)))
    step = -vectors @ (vectors.T @ gradient / np.maximum(np.abs(values), 1e-8))
    return step, float(-gradient @ step)


def _halvings(point: Point, step: np.ndarray, decrement: float) -> Iterator[tuple[np.ndarray, Covariance]]:
    length = min(1.0, 2 / np.abs(step).max())
    for _ in range(30):
        yield point.moved(length * step)
        length /= 2
        if length * decrement < CONVERGED / 100:
            return


def _escapes(point: Point) -> Iterator[tuple[np.ndarray, Covariance]]:
    """Covariances with a vanished variance revived, where G asks for it: in L, such a saddle has no gradient."""
    covariance, gradient = point.covariance, point.gradient[1]
    for block in spans(covariance.sizes):
        small = block.start + np.flatnonzero(covariance.scales[block] < 0.01)
        if not len(small):
            continue
        values, vectors = np.linalg.eigh(gradient[small[:, None], small])
        direction = covariance.axes[:, small] @ vectors[:, 0]
        for variance in 0.1 / 4.0 ** np.arange(10):
            if values[0] * variance < -10 * CONVERGED:
                revived = covariance.matrix + variance * np.outer(direction, direction)
                yield point.fixed, Covariance.from_matrix(covariance.sizes, revived)


def _first_better(point: P, candidates: Iterator[tuple[np.ndarray, Covariance]], by: float = 0.0) -> P | None:
    for fixed, covariance in candidates:
        try:
            candidate = point.at(fixed, covariance)
        except np.linalg.LinAlgError:
            continue
        if candidate.deviance < point.deviance - by:
            return candidate
    return None


def _settled(point: Point, step: np.ndarray) -> Covariance:
    scales, ahead = point.covariance.scales, point.moved(step)[1].scales
    vanishing = np.minimum(scales, ahead) < SINGULAR_SCALE
    return Covariance(point.covariance.sizes, point.covariance.axes, np.where(vanishing, 0.0, scales))


def inverse_root(hessian: np.ndarray) -> np.ndarray:
    """A root of the Hessian's pseudo-inverse. The flat directions of a singular fit are left out."""
    values, vectors = np.linalg.eigh(hessian)
    return vectors[:, values > 1e-8] / np.sqrt(values[values > 1e-8])
