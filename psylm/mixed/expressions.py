"""The arithmetic inside a formula. Only the operators and functions in this module's tables can be reached."""

import ast
import inspect
from collections.abc import Callable
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from psylm.errors import PsylmError, listing, suggestion
from psylm.mixed import transforms
from psylm.mixed.formula import Variable, columns_of
from psylm.mixed.values import Columns, Labels, as_labels, column_value, numerals_as_text
from psylm.tables.words import label_text, require_columns

States = dict[ast.AST, dict[str, Any]]


def _log(x: np.ndarray, base: float = np.e) -> np.ndarray:
    return np.log(x) / np.log(base)


def _cbind(successes: np.ndarray, failures: np.ndarray) -> Columns:
    return Columns(np.column_stack(np.broadcast_arrays(successes, failures)), ("1", "2"))


def _factor(x: Any, levels: Any = None) -> Labels:
    labels = as_labels(x)._replace(undeclared=False)
    if levels is None:
        return labels
    order = tuple(map(label_text, levels))
    if unlisted := [level for level in labels.take(labels.codes >= 0).levels if level not in order]:
        raise PsylmError(f"its levels leave out {listing(map(repr, unlisted))}.")
    return labels.recoded(order)


def _relevel(state: dict[str, Any], x: Any, ref: Any) -> Labels:
    labels, first = as_labels(x), label_text(ref)
    _check_levels(state, labels, [first])
    return labels.recoded((first, *(level for level in labels.levels if level != first)))


def _check_levels(state: dict[str, Any], labels: Labels, wanted: list[str]) -> None:
    """Refuse a misspelt level. New data need not have every level."""
    for level in wanted:
        if not state and level not in labels.levels:
            raise PsylmError(f"there is no level {level!r}. {suggestion(level, labels.levels)}")
    state["checked"] = True


def _as_numeric(x: Any) -> np.ndarray:
    if not isinstance(x, Labels):
        return np.asarray(x, dtype=float)
    if not x.undeclared:  # R would give the levels' ranks, which is seldom what is meant
        raise PsylmError("its argument is a factor. Give the levels their numbers with ifelse(), or in the table.")
    return np.array([*map(float, x.levels), np.nan])[x.codes]


def _ifelse(test: np.ndarray, yes: Any, no: Any) -> Any:
    text = [isinstance(value, str | Labels) for value in (yes, no)]
    if any(text) != all(text):
        raise PsylmError("its two results must both be numbers or both be text.")
    chosen = np.where(test, *(value.text() if isinstance(value, Labels) else value for value in (yes, no)))
    return as_labels(chosen) if any(text) else chosen


def _of_x(function: Callable[..., Any]) -> Callable[..., Any]:
    """A ufunc without its other parameters, one of which would write into the data."""

    def call(x: np.ndarray) -> np.ndarray:
        return function(x)

    return call


_ONE_NUMBER: dict[str, np.ufunc] = {
    **{"log2": np.log2, "log10": np.log10, "log1p": np.log1p, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs},
    "offset": np.positive,
}
_NUMERIC: dict[str, Callable[..., Any]] = {
    **{name: _of_x(function) for name, function in _ONE_NUMBER.items()},
    **{"pmin": lambda x, y: np.minimum(x, y), "pmax": lambda x, y: np.maximum(x, y), "log": _log, "cbind": _cbind},
    **{"scale": transforms.scale, "poly": transforms.poly, "bs": transforms.bs, "ns": transforms.ns},
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_NUMERIC,
    "I": lambda x: x,
    "c": lambda *values: list(values),
    "ifelse": _ifelse,
    "as.numeric": _as_numeric,
    **{"factor": _factor, "as.factor": _factor, "relevel": _relevel},
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power},
    **{ast.USub: np.negative, ast.UAdd: np.positive, ast.Not: np.logical_not},
    **{ast.And: np.logical_and, ast.Or: np.logical_or, ast.In: np.isin},
    **{ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.Lt: np.less, ast.LtE: np.less_equal},
    **{ast.Gt: np.greater, ast.GtE: np.greater_equal},
}


class Evaluator:
    """Evaluates variables on all rows of a table.

    Args:
        table: The data.
        columns: The columns that will be read.
        states: What functions such as `scale` have learned. They fill it in on first use.
    """

    def __init__(self, table: pd.DataFrame, columns: list[str], states: States) -> None:
        require_columns(table, columns, "The formula")
        if not table.columns.is_unique and (repeated := set(table.columns[table.columns.duplicated()]) & set(columns)):
            raise PsylmError(f"The table has more than one column named {repeated.pop()!r}. Rename or drop one.")
        self.index, self.states = table.index, states
        self.columns = {name: table[name] for name in columns}
        self._values = {name: column_value(column) for name, column in self.columns.items()}

    @cached_property
    def missing(self) -> dict[str, np.ndarray]:
        """For each column, which rows have no value."""
        return {name: np.asarray(pd.isna(column.array)) for name, column in self.columns.items()}

    def __call__(self, variable: Variable) -> np.ndarray | Labels | Columns:
        try:
            with np.errstate(all="ignore"):
                value = self._evaluate(variable.tree)
            if not isinstance(value, Labels | Columns) and np.shape(value) != (len(self.index),):
                raise PsylmError("it does not give one value for each row.")
        except (PsylmError, TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
            cause = error if isinstance(error, PsylmError) else f"an argument does not suit ({error})."
            raise PsylmError(f"Cannot compute {variable.label}: {cause}") from error
        return value

    def numbers(self, variable: Variable, value: np.ndarray | Labels | Columns, rows: np.ndarray) -> np.ndarray:
        """A variable's value on the marked rows, as rows × width. Refuses what is no finite number there."""
        if isinstance(value, Labels):
            raise PsylmError(f"{variable.label} must be numeric, but is text here.")
        values = value.matrix if isinstance(value, Columns) else value[:, None]
        matrix = np.asarray(values if rows.all() else values[rows], dtype=float)
        if not np.isfinite(matrix).all():
            wrong = np.flatnonzero(rows)[~np.isfinite(matrix).all(axis=1)]
            cells = listing(f"{name} = {self.columns[name].iloc[wrong[0]]}" for name in variable.columns)
            raise PsylmError(
                f"{variable.label} is infinite or undefined in {len(wrong):,} of the rows, first at index "
                f"{self.index[wrong[0]]}, where {cells}. Correct or exclude those values."
            )
        return matrix

    def grouping(self, variable: Variable) -> Labels:
        """A variable as a factor, whatever its type."""
        value = self(variable)
        if isinstance(value, Columns):
            raise PsylmError(f"{variable.label} has several columns and cannot be a grouping factor.")
        return as_labels(value)

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return self._values[name]
            case ast.Constant(value):
                return value if isinstance(value, bool | str) else float(value)  # type: ignore[arg-type]
            case ast.BinOp(left, operator, right):
                return _OPERATORS[type(operator)](self._number(left), self._number(right))
            case ast.UnaryOp(operator, operand):
                return _OPERATORS[type(operator)](self._number(operand))
            case ast.BoolOp(operator, operands):
                return reduce(_OPERATORS[type(operator)], map(self._number, operands))
            case ast.Compare(left, [operator], [right]) if type(operator) in _OPERATORS:
                return self._compare(node, left, operator, right)
            case ast.Call(ast.Name(name), arguments, keywords):
                return self._call(node, name, arguments, keywords)
        raise PsylmError("that is not arithmetic that a formula can hold.")

    def _number(self, node: ast.expr) -> Any:
        value = self._evaluate(node)
        if isinstance(value, Labels):
            name = columns_of(node)[0]
            raise PsylmError(numerals_as_text(value, name, self.index) or f"{name} is a factor, not a number.")
        if isinstance(value, str | Columns):
            raise PsylmError("it needs a single numeric column.")
        return value.astype(float, copy=False) if isinstance(value, np.ndarray) else value

    def _compare(self, node: ast.expr, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> np.ndarray:
        one, other = self._evaluate(left), self._evaluate(right)
        if isinstance(other, Labels) and not isinstance(one, Labels):
            one, other = other, one
        if not isinstance(one, Labels) or not isinstance(operator, ast.Eq | ast.NotEq | ast.In):
            return _OPERATORS[type(operator)](self._number(left), np.asarray(self._number(right), dtype=float))
        if isinstance(other, Labels | np.ndarray):
            same = one.text() == as_labels(other).text()
        else:
            wanted = [label_text(level) for level in (other if isinstance(other, list) else [other])]
            _check_levels(self.states.setdefault(node, {}), one, wanted)
            same = one.recoded(tuple(wanted)).codes >= 0
        return ~same if isinstance(operator, ast.NotEq) else same

    def _call(self, node: ast.expr, name: str, arguments: list[ast.expr], keywords: list[ast.keyword]) -> Any:
        if name not in FUNCTIONS:
            raise PsylmError(
                f"a formula cannot call {name}. It can call {', '.join(sorted(FUNCTIONS, key=str.lower))}."
            )
        function, evaluate = FUNCTIONS[name], self._number if name in _NUMERIC else self._evaluate
        signature = inspect.signature(function)
        values = [self.states.setdefault(node, {})] if "state" in signature.parameters else []
        values += map(evaluate, arguments)
        options = {keyword.arg or "": evaluate(keyword.value) for keyword in keywords}
        try:
            signature.bind(*values, **options)
        except TypeError:
            raise PsylmError(f"{name} takes {', '.join(p for p in signature.parameters if p != 'state')}.") from None
        return function(*values, **options)


_INVERSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    **{"I": np.positive, "as.numeric": np.positive, "log": np.exp, "log2": np.exp2, "log1p": np.expm1, "exp": np.log},
    **{"log10": partial(np.power, 10.0), "sqrt": lambda root: np.square(np.maximum(root, 0))},
}


def invert(variable: Variable, values: np.ndarray, states: States) -> np.ndarray:
    """The values of a variable's one column at which it takes the given values: ms, from `log(rt)`."""
    node = variable.tree
    while not isinstance(node, ast.Name):
        match node:
            case ast.Call(ast.Name("scale"), [inner, *_]):
                values = values * states[node]["scale"] + states[node]["center"]
            case ast.Call(ast.Name(name), [inner], []) if name in _INVERSES:
                values = _INVERSES[name](values)
            case ast.UnaryOp(ast.USub(), inner):
                values = -values
            case ast.BinOp(inner, operator, known) if not columns_of(known):
                number, kind = _constant(known), type(operator)
                undo = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult}
                values = values ** (1 / number) if kind is ast.Pow else _OPERATORS[undo[kind]](values, number)
            case ast.BinOp(known, ast.Sub() | ast.Div() as operator, inner) if not columns_of(known):
                values = _OPERATORS[type(operator)](_constant(known), values)
            case ast.BinOp(known, ast.Add() | ast.Mult() as operator, inner) if not columns_of(known):
                inner = ast.BinOp(inner, operator, known)
            case _:
                raise PsylmError(f"{variable.label} cannot be transformed back to one column. Use the model's scale.")
        node = inner
    return values


def _constant(node: ast.expr) -> float:
    return Evaluator(pd.DataFrame(), [], {})._number(node)
