"""Response distributions, each with its canonical link."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special


@dataclass(frozen=True)
class Family(ABC):
    """A response and its distribution. `linear` is always the linear predictor, one value a row.

    Attributes:
        values: The response; for a binomial one, the successes.
        trials: The binomial totals, or 1.
    """

    values: np.ndarray
    trials: np.ndarray | float = 1.0

    name = ""
    link = ""

    @staticmethod
    @abstractmethod
    def inverse_link(linear: np.ndarray) -> np.ndarray:
        """The expected response, for one trial."""

    @abstractmethod
    def moments(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and its derivative, which is each row's weight."""

    @abstractmethod
    def weight_slope(self, mean: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The derivative of the weights."""

    @abstractmethod
    def cumulant(self, linear: np.ndarray) -> np.ndarray:
        """The function whose derivative is the mean."""

    @abstractmethod
    def draw(self, linear: np.ndarray, sigma: float, random: np.random.Generator) -> np.ndarray:
        """A new response."""

    def constant(self) -> float:
        """What `deviance` lacks to be −2 log-likelihood."""
        return 0.0

    def deviance(self, linear: np.ndarray) -> float:
        """−2 log-likelihood given the random effects, less `constant`."""
        return float(2 * (self.cumulant(linear).sum() - self.values @ linear))


class Gaussian(Family):
    name, link = "gaussian", "identity"

    @staticmethod
    def inverse_link(linear: np.ndarray) -> np.ndarray:
        return linear

    def moments(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return linear, np.ones_like(linear)

    def weight_slope(self, mean: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.zeros_like(mean)

    def cumulant(self, linear: np.ndarray) -> np.ndarray:
        return linear**2 / 2

    def draw(self, linear: np.ndarray, sigma: float, random: np.random.Generator) -> np.ndarray:
        return random.normal(linear, sigma)


class Binomial(Family):
    name, link = "binomial", "logit"

    @staticmethod
    def inverse_link(linear: np.ndarray) -> np.ndarray:
        return special.expit(linear)

    def moments(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probability = special.expit(linear)
        mean = self.trials * probability
        return mean, mean * (1 - probability)

    def weight_slope(self, mean: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights * (1 - 2 * mean / self.trials)

    def cumulant(self, linear: np.ndarray) -> np.ndarray:
        return self.trials * (np.maximum(linear, 0) + np.log1p(np.exp(-np.abs(linear))))

    def draw(self, linear: np.ndarray, sigma: float, random: np.random.Generator) -> np.ndarray:
        return random.binomial(np.asarray(self.trials, dtype=int), special.expit(linear)).astype(float)

    def constant(self) -> float:
        ways = -np.log1p(self.trials) - special.betaln(self.values + 1, self.trials - self.values + 1)
        return float(-2 * ways.sum())


class Poisson(Family):
    name, link = "poisson", "log"

    @staticmethod
    def inverse_link(linear: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(linear, 300))  # a wild trial step must lose, not overflow

    def moments(self, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = self.inverse_link(linear)
        return mean, mean

    def weight_slope(self, mean: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights

    def cumulant(self, linear: np.ndarray) -> np.ndarray:
        return self.inverse_link(linear)

    def draw(self, linear: np.ndarray, sigma: float, random: np.random.Generator) -> np.ndarray:
        return random.poisson(np.exp(linear)).astype(float)

    def constant(self) -> float:
        return float(2 * special.gammaln(self.values + 1).sum())


FAMILIES: dict[str, type[Family]] = {"gaussian": Gaussian, "binomial": Binomial, "poisson": Poisson}
