"""Corrections for a search through many units, from resampled statistics that arrive some units at a time."""

import numpy as np
from scipy import special

from psylm.mixed.inference import adjust_p_values

MOST_KEPT = 1 << 22  # resampled statistics
MOST_ABSORBED = 0.5  # beyond this, restoring would mostly magnify chance


class Search:
    """Statistics that are standard normal under the model, and their resampled null distribution.

    Only the leaders' resamples are kept. The other units' are reduced to their maximum, so memory stays bounded.
    """

    def __init__(self, resamples: int) -> None:
        self.observed, self.variances = np.empty(0), np.empty(0)
        self.leaders, self.of_leaders = np.empty(0, dtype=int), np.empty((0, resamples))
        self.of_others = np.zeros(resamples)

    def add(self, observed: np.ndarray, null: np.ndarray) -> None:
        """Take more units' statistics, and their resamples as units × resamples."""
        units = np.append(self.leaders, len(self.observed) + np.arange(len(observed)))
        self.observed = np.append(self.observed, np.abs(observed))
        self.variances = np.append(self.variances, np.mean(null**2, axis=1))
        order, null = np.argsort(self.observed[units], kind="stable"), np.vstack([self.of_leaders, np.abs(null)])
        others, kept = np.split(order, [max(len(order) - MOST_KEPT // null.shape[1], 0)])
        self.of_others = np.maximum(self.of_others, null[others].max(axis=0, initial=0))
        self.leaders, self.of_leaders = units[kept], null[kept]

    def restore(self, absorbed: float) -> float:
        """Widen the resamples by the dependence that they miss, and return the typical unit's variance.

        Args:
            absorbed: The share of the noise that is flipped apart from its block.
        """
        seen = float(np.median(self.variances[self.variances > 0])) if self.variances.any() else 1.0
        whole = max(seen, 1 + (seen - 1) / (1 - min(absorbed, MOST_ABSORBED)) ** 2)
        self.variances *= whole / seen
        self.of_leaders *= np.sqrt(whole / seen)
        self.of_others *= np.sqrt(whole / seen)
        return whole

    def family_wise(self, alpha: float) -> tuple[np.ndarray, float]:
        """Westfall and Young's step-down p-values, and the statistic above which they are at most `alpha`."""
        resamples, observed = len(self.of_others), self.observed * (1 - 1e-9)
        # Each leader meets the largest statistic among itself and all weaker units.
        maxima = np.maximum.accumulate(np.vstack([self.of_others, self.of_leaders]))
        beyond = resamples - np.searchsorted(np.sort(self.of_others), observed)
        beyond[self.leaders] = (maxima[1:] >= observed[self.leaders, None]).sum(axis=1)
        order = np.argsort(-observed)
        beyond[order] = np.maximum.accumulate(beyond[order])
        p_values = (beyond + 1) / (resamples + 1)
        last_step = np.sort(maxima[np.count_nonzero(p_values[self.leaders] > alpha)])
        return p_values, float(last_step[-int(alpha * (resamples + 1))])

    def false_discovery(self, p_values: np.ndarray) -> np.ndarray:
        """Benjamini and Hochberg's p-values, from the model's or, where larger, those at the resampled variance."""
        resampled = 2 * special.ndtr(-self.observed / np.sqrt(np.maximum(self.variances, 1)))
        return adjust_p_values(np.maximum(p_values, resampled), "fdr")
