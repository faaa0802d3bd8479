"""The keys of a study file's sections, which are the parameters of the functions that they call."""

import difflib
import inspect
import json
import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import reduce
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from psylm.stimuli.templating.schema import Mistake


class Key(NamedTuple):
    """The values that a key allows, as a type and in words."""

    type: Any
    words: str
    required: bool = False


Keys = dict[str, Key]
Table = dict[str, Any]

PLAIN = {
    str: Key(str, "text between quotation marks"),
    int: Key(int, "a whole number"),
    float: Key(Annotated[float, Field(allow_inf_nan=False)], "a number"),
    bool: Key(bool, "true or false"),
    Any: Key(Any, "any value"),
}
NOTHING = Key(Annotated[Literal[False], AfterValidator(lambda _: None)], "false, for none")
TABLE = Key(Table, "a table of key = value")


def key(annotation: Any, *, required: bool = False, nullable: bool = False) -> Key:
    """What TOML can give of a Python type. TOML has no None, so where that is needed it is written as false."""
    found = _translate(annotation, nullable)
    if found is None:
        raise TypeError(f"A study file cannot give {annotation}.")
    return found._replace(required=required)


def choice(values: Iterable[str]) -> Any:
    """The type of these named choices."""
    return Literal[tuple(values)]


def options(function: Callable[..., Any], *omitted: str, **annotations: Any) -> Keys:
    """A function's parameters as keys, less those omitted and those that only Python can give."""
    keys: Keys = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name not in omitted and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            found = _translate(annotations.get(name, parameter.annotation), parameter.default is not None)
            keys |= {name: found._replace(required=parameter.default is parameter.empty)} if found else {}
    return keys


def check(table: Any, keys: Keys, at: str, top_level: Collection[str] = ()) -> Table:
    """A section's values, in the order written, if all its keys and values are allowed."""
    table = value_of(table, TABLE, at)
    prefix = f"{at}." if at else ""
    for name in table:
        if name not in keys:
            near = "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(name.lower(), keys, n=1))
            move = f" If you mean the study's own {name}, move it above the first [heading]." * (name in top_level)
            raise Mistake(prefix + name, f"there is no such key.{move or near} The keys here are: {', '.join(keys)}.")
    for name, allowed in keys.items():
        if allowed.required and name not in table:
            raise Mistake(prefix + name, f"this key is missing. It takes {allowed.words}.")
    return {name: value_of(value, keys[name], prefix + name) for name, value in table.items()}


def value_of(value: Any, allowed: Key, at: str) -> Any:
    """A key's value, if it is allowed."""
    try:
        return TypeAdapter(allowed.type).validate_python(value, strict=True)
    except ValidationError:
        raise Mistake(at, f"this must be {allowed.words}, not {_shown(value)[:80]}.") from None


def _shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _translate(annotation: Any, nullable: bool) -> Key | None:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, Key):
        return annotation
    if annotation is NoneType:
        return NOTHING if nullable else None
    if origin is None:
        return PLAIN.get(annotation)
    if origin is Literal:
        return Key(annotation, _either([_shown(value) for value in arguments]))
    if origin is Annotated:
        return _translate(arguments[0], nullable)
    if origin in (Union, UnionType):
        kept = [found for argument in arguments if (found := _translate(argument, nullable))]
        words = _either(list(dict.fromkeys(found.words for found in kept))) if kept else ""
        return Key(reduce(operator.or_, (found.type for found in kept)), words) if kept else None
    if not isinstance(origin, type) or not issubclass(origin, Iterable):
        return None
    if issubclass(origin, Mapping):
        inner = _translate(arguments[1], True) or TABLE
        words = TABLE.words if inner.type is Any else f"a table whose values are ({inner.words})"
        return Key(dict[str, inner.type], words)  # type: ignore[name-defined]
    if not (element := _translate(arguments[0], True)):
        return None
    size = len(arguments) if origin is tuple and arguments[-1] is not ... else None
    values = Annotated[list[element.type], Field(min_length=size, max_length=size)]  # type: ignore[name-defined]
    return Key(values, f"a list of {f'{size} times ' if size else ''}({element.words})")


def _either(words: list[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} or {words[-1]}"
