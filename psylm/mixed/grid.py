"""The reference grid behind marginal means: every combination of the values that the table's columns stand at."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from psylm.errors import PsylmError, listing, suggestion
from psylm.mixed.contrasts import find_level
from psylm.mixed.expressions import Evaluator
from psylm.mixed.formula import Variable
from psylm.mixed.model import Model
from psylm.mixed.prediction import encode
from psylm.mixed.values import as_labels, column_value

MAX_CELLS = 100_000

At = Mapping[str, Any] | None


class Axis(NamedTuple):
    """The values that a column takes in the grid, and the names under which they are shown."""

    values: list[Any]
    names: list[Any]


class Grid:
    """The weights on the coefficients that give each cell's mean, averaged equally over the columns not shown.

    Args:
        model: The model.
        shown: The columns, or factors such as `factor(x)`, that make the cells.
        at: Values for some of the columns.
        slope: Whether a first column that stands at a single number is moved a little to each side of it.

    Attributes:
        levels: The names of each shown column's values.
        rows: Cells × all of the model's fixed columns.
        offsets: Each cell's offset.
        step: How far apart the two values for a slope are; otherwise 0.
    """

    def __init__(self, model: Model, shown: list[str], at: At, slope: bool = False) -> None:
        if at is not None and not isinstance(at, Mapping):
            raise PsylmError(f"at maps columns to values, as in {{'length': [3, 8]}}, and cannot be {at!r}.")
        self.model, self.step = model, 0.0
        labels = dict.fromkeys([*itertools.chain(*model.formula.fixed), *model.formula.offsets])
        self._variables = [model.formula.variables[label] for label in labels]
        self._axes = {name: self._default_axis(name) for variable in self._variables for name in variable.columns}
        for name, values in (at or {}).items():
            self._axes[self._column(name)] = self._chosen_axis(name, np.ravel(values).tolist())
        columns = list(map(self._column, shown))
        if len(set(columns)) < len(columns):
            raise PsylmError(f"Name each variable once, not {listing(shown)}.")
        if slope and isinstance((axis := self._axes[columns[0]]).names[0], float) and len(axis.values) == 1:
            ends = axis.values[0] + np.array([-1e-4, 1e-4]) * model.frame[columns[0]].astype(float).std()
            self._axes[columns[0]], self.step = Axis(list(ends), axis.names * 2), ends[1] - ends[0]
        self.levels = {name: self._axes[column].names for name, column in zip(shown, columns, strict=True)}
        self.rows, self.offsets = self._averaged(columns)

    def _factor_of(self, column: str) -> Variable | None:
        """The factor that a column is read as, if the fixed effects read it in that way alone or by `factor()`."""
        readers = [variable for variable in self._variables if column in variable.columns]
        factors = [v for v in readers if v.label in self.model.codings and set(v.columns) == {column}]
        plain = [variable for variable in factors if variable.function in ("", "factor", "as.factor", "relevel")]
        numeric = self.model.columns[column].dtype.kind in "iuf"
        return next(iter(plain or (factors if numeric and len(readers) == 1 else [])), None)

    def _default_axis(self, column: str) -> Axis:
        """All of a factor's levels; a number's mean or, if it has just two values, both."""
        model, value = self.model, column_value(self.model.columns[column])
        if factor := self._factor_of(column):
            labels = Evaluator(model.frame, [column], model.states).grouping(factor).take(slice(None))
        elif isinstance(value, np.ndarray) and value.dtype != bool:
            numbers = value[model.used].astype(float)
            ends = sorted({float(numbers.min()), float(numbers.max())})
            chosen = ends if np.isin(numbers, ends).all() else [float(numbers.mean())]
            return Axis(chosen, chosen)
        else:
            labels = as_labels(value).take(model.used)
        examples = model.frame[column].iloc[np.unique(labels.codes, return_index=True)[1]]
        return Axis(examples.tolist(), list(labels.levels))

    def _chosen_axis(self, name: str, chosen: list[Any]) -> Axis:
        axis, factor = self._axes[self._column(name)], self._factor_of(self._column(name))
        if not chosen or len(set(chosen)) < len(chosen):
            raise PsylmError(f"at must give one or more different values for {name}, not {chosen!r}.")
        cut_up = factor and factor.label != name and factor.function in ("I", "ifelse")
        if isinstance(axis.names[0], str) and not cut_up:
            levels = [find_level(value, tuple(axis.names), name) for value in chosen]
            return Axis([axis.values[axis.names.index(level)] for level in levels], levels)
        if not all(isinstance(value, int | float) and np.isfinite(value) for value in chosen):
            raise PsylmError(f"at must give numbers for {name}, not {chosen!r}.")
        return Axis(list(map(float, chosen)), list(map(float, chosen)))

    def _column(self, name: str) -> str:
        """The column that a name stands for."""
        if name in self._axes:
            return name
        for variable in self._variables:
            if variable.label == name:
                if self._factor_of(variable.columns[0]) == variable:
                    return variable.columns[0]
                raise PsylmError(f"Name the column {variable.columns[0]}, and give its own values, in place of {name}.")
        raise PsylmError(f"{name!r} is not among the model's fixed effects. {suggestion(name, self._axes)}")

    def _averaged(self, shown: list[str]) -> tuple[np.ndarray, np.ndarray]:
        model, order = self.model, list(dict.fromkeys([*shown, *self._axes]))
        sizes = [len(self._axes[column].values) for column in order]
        if (total := math.prod(sizes)) > MAX_CELLS:
            raise PsylmError(f"These means need {total:,} cells; the limit is {MAX_CELLS:,}. Fix values with at.")
        places = zip(order, np.indices(sizes).reshape(len(sizes), total), strict=True)
        table = pd.DataFrame(index=range(total))
        for column, place in places:
            categorical = isinstance(dtype := model.columns[column].dtype, pd.CategoricalDtype)
            table[column] = pd.Series(self._axes[column].values, dtype=dtype if categorical else None).array.take(place)
        values = encode(model, self._variables, Evaluator(table, order, model.states), np.ones(total, dtype=bool))
        rows = model.layout.matrix(values, total)
        offsets = sum((values[label][:, 0] for label in model.formula.offsets), np.zeros(total))
        cells = math.prod(sizes[: len(shown)])
        return rows.reshape(cells, total // cells, -1).mean(axis=1), offsets.reshape(cells, -1).mean(axis=1)
