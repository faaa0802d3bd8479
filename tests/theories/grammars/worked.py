"""Hale's (2001) grammars with their probabilities as printed, and a brute-force reference for any small grammar."""

import itertools
import math
import random
from collections import defaultdict

from psylm.theories import PCFG
from psylm.theories.grammars.notation import Terminal

HALE_1 = """
S -> NP VP '.' [1]
NP -> DT NN [0.876404494831] | NP VP [0.123595505169]
PP -> IN NP [1]
VP -> VBD PP [0.171428571172] | VBN PP [0.752380952552] | VBD [0.0761904762759]
DT -> 'the' [1]
NN -> 'horse' [.5] | 'barn' [.5]
VBD -> 'fell' [.5] | 'raced' [.5]
VBN -> 'raced' [1]
IN -> 'past' [1]
"""
HALE_2 = """
S -> NP VP [0.574927953937] | VP [0.425072046063]
SBAR -> WHNP S [1]
PP -> IN NP [1]
NP -> DT NN [0.80412371161] | NP SBAR [0.082474226966] | NP VP [0.113402061424]
VP -> VBD PP [0.11043] | VBD NP PP [0.141104] | AUX VP [0.214724] | VBN PP [0.484663] | VBD [0.0490798]
WHNP -> 'who' [1]
DT -> 'the' [1]
AUX -> 'was' [1]
VBN -> 'told' [1]
IN -> 'about' [.5] | 'by' [.5]
NN -> 'boss' [.33] | 'banker' [.33] | 'buy-back' [.33]
VBD -> 'told' [0.74309393] | 'resigned' [0.25690607]
"""
HALE_3 = """
S -> NP VP [1]
NP -> SPECNP NBAR [.33] | 'you' [.33] | 'me' [.33]
SPECNP -> DT [1]
NBAR -> NBAR S[+R] [.5] | N [.5]
S[+R] -> NP[+R] VP [0.86864638] | NP[+R] S/NP [0.13135362]
S/NP -> NP VP/NP [1]
VP/NP -> V NP/NP [1]
VP -> V NP [1]
NP/NP -> [1]
V -> 'saw' [1]
NP[+R] -> 'who' [1]
DT -> 'the' [1]
N -> 'man' [1]
"""


def random_grammar(seed):
    """Three categories and two words, with unit cycles, empty rules and left recursion, yet short sentences."""
    generator = random.Random(seed)
    lines = []
    for parent in "SAB":
        weights = {generator.choice(["'a'", "'b'"]): 4.0}
        for length in (0, 1, 1, 2, 2, 3):
            if generator.random() < (0.4 if length == 0 else 0.7):
                children = " ".join(generator.choices(["S", "A", "B", "'a'", "'b'"], k=length))
                weights.setdefault(children, generator.uniform(0.2, 1))
        lines += [f"{parent} -> {children} [{weight}]" for children, weight in weights.items()]
    return PCFG.from_string("\n".join(lines), probabilities="normalize")


def strings(longest):
    return [words for length in range(longest + 1) for words in itertools.product("ab", repeat=length)]


def tree_probability(grammar, tree):
    rules = {(rule.lhs(), rule.rhs()): rule.prob() for rule in grammar.to_nltk().productions()}
    return math.prod(rules[rule.lhs(), rule.rhs()] for rule in tree.productions())


def brute_force(grammar, longest, combine=sum, cut=False):
    """The probability of every string, by expanding all rules until nothing changes.

    With `cut`, longer strings count as their first `longest` words. With `combine=max`, only the best tree counts.
    """
    yields = defaultdict(dict)
    for _ in range(2000):
        found = defaultdict(lambda: defaultdict(list))
        for rule in grammar.rules:
            partial = {(): rule.probability}
            for child in rule.children:
                own = {(child.word,): 1.0} if isinstance(child, Terminal) else yields[child]
                joined = defaultdict(list)
                for (left, p), (right, q) in itertools.product(partial.items(), own.items()):
                    if cut or len(left + right) <= longest:
                        joined[(left + right)[:longest]].append(p * q)
                partial = {words: combine(values) for words, values in joined.items()}
            for words, value in partial.items():
                found[rule.parent][words].append(value)
        new = {parent: {words: combine(values) for words, values in own.items()} for parent, own in found.items()}
        if all(
            abs(p - yields[parent].get(words, 0)) <= 1e-12 * p for parent in new for words, p in new[parent].items()
        ):
            return new[grammar.start]
        yields = defaultdict(dict, new)
    raise AssertionError("no convergence")
