"""Figures, on matplotlib. Each function takes and returns axes."""

from psylm.plots.by_region import regions

__all__ = ["regions"]
