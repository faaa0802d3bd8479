"""The conditions that factors make, and values that depend on them."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from psylm.errors import listing, suggestion
from psylm.stimuli.templating.schema import ALWAYS, Mistake, T, Template, misplaced
from psylm.tables.words import RESERVED

MOST_CONDITIONS = 1024


@dataclass(frozen=True)
class Condition:
    name: str
    levels: dict[str, str]
    factors: dict[str, list[str]]
    names: set[str]  # of all the template's conditions

    def choose(self, cases: Mapping[str, T], key: str) -> tuple[T, str]:
        """The one value among the cases that holds in this condition, and its key."""
        if list(cases) == [ALWAYS]:
            return cases[ALWAYS], key
        held = [case for case in cases if case != "otherwise" and self._meets(case, f"{key}.{case}")]
        if len(held) > 1:
            raise Mistake(key, f"both {held[0]!r} and {held[1]!r} apply to condition {self.name}. Narrow one of them.")
        case = held[0] if held else "otherwise"
        if case not in cases:
            raise Mistake(key, f'no case applies to condition {self.name}. Add one, or otherwise = "" for no text.')
        return cases[case], f"{key}.{case}"

    def _meets(self, case: str, key: str) -> bool:
        # Lists, not generators: a misspelt level must be found even where the answer is already known.
        options = [[self._has(term, key) for term in option.split(" and ")] for option in case.split(" or ")]
        return any(map(all, options))

    def _has(self, term: str, key: str) -> bool:
        named, _, level = (part.strip() for part in term.rpartition("="))
        if named and named not in self.factors:
            raise Mistake(key, f"there is no factor {named!r}. {suggestion(named, self.factors)}")
        factors = [named] if named else list(self.factors)
        owners = [factor for factor in factors if level in self.factors[factor]]
        if not owners and not named and level in self.names:
            return level == self.name
        if not owners:
            levels = [known for factor in factors for known in self.factors[factor]]
            advice = suggestion(level, levels) if levels else "The template has no [factors]."
            raise Mistake(key, f'{level!r} is not a level. {advice} Join several levels with "and" or "or".')
        if len(owners) > 1:
            raise Mistake(key, f'{level!r} is a level of {listing(owners)}. Say which, as in "{owners[0]} = {level}".')
        return self.levels[owners[0]] == level


def cross(template: Template) -> list[list[Condition]]:
    """All conditions, in groups: an item appears in every condition of one group, and in no other."""
    factors = template.factors
    _check_factors(template)
    combinations = list(itertools.product(*factors.values()))
    names = ["_".join(combination) or "-" for combination in combinations]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise Mistake("factors", f"two conditions would both be called {name!r}. Rename one of their levels.")
    known = set(names)
    groups: dict[tuple[str, ...], list[Condition]] = {}
    for name, combination in zip(names, combinations, strict=True):
        levels = dict(zip(factors, combination, strict=True))
        group = groups.setdefault(tuple(levels[factor] for factor in template.between), [])
        group.append(Condition(name, levels, factors, known))
    return list(groups.values())


def _check_factors(template: Template) -> None:
    for factor, levels in template.factors.items():
        key = f"factors.{factor}"
        if factor in RESERVED:
            raise Mistake(key, f"the word table has its own column {factor!r}. Rename the factor, as {factor}_type.")
        if factor in ("between", "critical", "varying", "include", "order"):
            raise Mistake(key, f"a factor may not be called {factor!r}.{misplaced(factor)}")
        if len(levels) < 2 or len(set(levels)) < len(levels):
            raise Mistake(key, "a factor needs two or more levels, each named once.")
        if odd := [level for level in levels if re.search(r"[#$@?\\^`~]", level)]:
            raise Mistake(key, f"{odd[0]!r} cannot be a level. Use letters, digits, _ and -.")
    for factor in template.between:
        if factor not in template.factors:
            raise Mistake("between", f"there is no factor {factor!r}. {suggestion(factor, template.factors)}")
    count = math.prod(map(len, template.factors.values()))
    if count > MOST_CONDITIONS:
        raise Mistake("factors", f"these make {count:,} conditions, and the limit is {MOST_CONDITIONS:,}.")
