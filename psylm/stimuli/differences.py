"""Where an item's conditions differ, and whether they should."""

import difflib
import itertools
import statistics
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import regex

from psylm.stimuli.items import Text
from psylm.stimuli.templating.spelling import CLOSERS, STOPS

USUAL = 0.75  # the share of items that makes a pattern the design's own
FEWEST_ITEMS = 4  # to tell a pattern from an exception
FINAL = regex.compile(rf"[{STOPS}{regex.escape(CLOSERS)}]+$")
EDGES = regex.compile(r"(?<!\S)\p{P}+|\p{P}+(?!\S)")


class Wording(NamedTuple):
    """A text's words, and those of each region (None for the words outside any)."""

    words: list[str]
    regions: dict[str | None, str]


class Difference(NamedTuple):
    text: Text
    region: str | None
    message: str


def wording(words: list[str], regions: list[str | None]) -> Wording:
    """Without the last stop, which goes to whichever region stands there."""
    bare = [*words[:-1], FINAL.sub("", words[-1])]
    grouped: dict[str | None, list[str]] = {}
    for word, region in zip(bare, regions, strict=True):
        grouped.setdefault(region, []).append(word)
    return Wording(bare, {region: " ".join(members) for region, members in grouped.items()})


def letters(phrase: str) -> str:
    """A phrase without its case and punctuation."""
    return EDGES.sub("", phrase.casefold())


def _folded(phrase: str) -> list[str]:
    """A phrase's words without what their neighbours decide: capitals, and "an" for "a"."""
    return ["a" if word == "an" else word for word in phrase.casefold().split()]


def unintended(
    items: Sequence[list[Text]], wordings: Sequence[Wording], varying: Collection[str] | None
) -> Iterator[Difference]:
    """Differences outside the `varying` regions or, where none were declared, those that other items lack.

    `items` all have the same conditions, and `wordings` is indexed by a text's number.
    """
    reported: set[tuple[str, str | None]] = set()
    for first, second in itertools.combinations(range(len(items[0])), 2):
        pairs = [(wordings[item[first].number], wordings[item[second].number]) for item in items]
        regions = dict.fromkeys(region for pair in pairs for side in pair for region in side.regions)
        found = [(region, _by_region(pairs, region, varying)) for region in regions if region is not None]
        for region, exceptions in [*found, *([(None, _by_words(pairs))] if None in regions else [])]:
            for place, message in exceptions:
                one, other = items[place][first], items[place][second]
                if (one.item, region) not in reported:
                    reported.add((one.item, region))
                    yield Difference(other, region, message.replace("{}", f"{one.condition} and {other.condition}", 1))


def _by_region(
    pairs: list[tuple[Wording, Wording]], region: str, varying: Collection[str] | None
) -> Iterator[tuple[int, str]]:
    if varying is not None and region in varying:
        return
    phrases = [(one.regions.get(region, ""), other.regions.get(region, "")) for one, other in pairs]
    differing = [place for place, (one, other) in enumerate(phrases) if one != other and _folded(one) != _folded(other)]
    rare = len(pairs) >= FEWEST_ITEMS and len(differing) <= (1 - USUAL) * len(pairs)
    for place in differing:
        one, other = phrases[place]
        # A region that one condition leaves out, or a comma that it adds, is the design if most items agree.
        if varying is not None and one and other and _folded(letters(one)) != _folded(letters(other)):
            yield place, f"{{}} differ in a region that is not listed as varying: {one!r}, {other!r}."
        elif rare:
            yield place, f"{{}} differ here, unlike in most items: {one!r}, {other!r}."


def _by_words(pairs: list[tuple[Wording, Wording]]) -> Iterator[tuple[int, str]]:
    """Outside named regions, an item stands out by differing in more places and more words than is usual."""
    changes, sizes = [], []
    for pair in pairs:
        a, b = (_folded(side.regions.get(None, "")) for side in pair)
        edits = [edit for edit in difflib.SequenceMatcher(None, a, b).get_opcodes() if edit[0] != "equal"]
        changes.append([f"{' '.join(a[i:j])!r} for {' '.join(b[k:m])!r}" for _, i, j, k, m in edits])
        sizes.append((Counter(a) - Counter(b)).total() + (Counter(b) - Counter(a)).total())
    [(usual, count)] = Counter(map(len, changes)).most_common(1)
    size = statistics.median(sizes)
    if len(pairs) >= FEWEST_ITEMS and count >= USUAL * len(pairs):
        for place, own in enumerate(changes):
            if len(own) > usual and sizes[place] > size:
                yield place, f"{{}} differ in more places than the usual {usual}: {', '.join(own)}."
