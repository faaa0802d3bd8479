"""Parses from treebank files, as columns of the word table."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from nltk.tree import Tree

from psylm.errors import PsylmError, check_option, listing
from psylm.scoring.passages import Passages, Source, gather
from psylm.stimuli.annotation import (
    COLUMNS,
    NONE,
    RENAMED,
    TAGS,
    Annotated,
    cells,
    find_cycle,
    relation_fault,
    tag_fault,
)
from psylm.stimuli.treebanks import Sentence, read_treebank
from psylm.tables.words import with_columns
from psylm.theories.aligning import Parsed, align, letters
from psylm.theories.trees import bare_tree, placed_trees

Files = str | Path | Sequence[str | Path]
Meanings = Mapping[str, tuple[str, dict[str, str]]]
Missing = Literal["error", "skip"]

TREE = "tree"
NO_TOKEN = ("PUNCT", NONE, "punct", "0")


def add_dependencies(
    words: Source,
    treebank: Files,
    *,
    spellings: Mapping[str, str] | None = None,
    tags: Mapping[str, str] | None = None,
    missing: Missing = "error",
) -> pd.DataFrame:
    """Add a dependency parse to a word table, from CoNLL-U files.

    Sentences are found by their letters, whatever their order, tokenisation, punctuation and capitals.

    Args:
        words: A word table in any row order, a string or a list of strings.
        treebank: Files, or a folder of them, in Universal Dependencies (version 1 or 2) with universal or Penn tags.
        spellings: Displayed words that the treebank spells otherwise, such as `{"peaked": "peeked"}`.
        tags: The universal or Penn tag for each other tag in the treebank, such as `{"WPD": "WDT"}`.
        missing: "skip" gives missing values to sentences without a parse and reports the coverage. Otherwise they
            are an error that names the words that differ.

    Returns:
        The table with `dep_pos`, `dep_features`, `dep_relation` and `dep_head_position` (0 for a root).
        A word of several tokens, such as "don't", has their values with spaces between. Punctuation is left out.
    """
    check_option("missing", missing, ("error", "skip"))
    passages = gather(words, "add_dependencies")
    sentences = read_treebank(treebank)
    meanings = _meanings(sentences, tags or {})
    parses = [_dependency_parse(sentence, meanings) for sentence in sentences]
    rows: list[Any] = [(None,) * len(COLUMNS)] * passages.starts[-1]
    for text, span, tokens, holders in align(passages, parses, spellings or {}, missing):
        found = cells(tokens, [holder + 1 for holder in holders])
        for index in span:
            rows[passages.starts[text] + index] = found.get(index + 1, NO_TOKEN)
    return _with_parse(passages, dict(zip(COLUMNS, zip(*rows, strict=True), strict=True)), treebank)


def add_trees(
    words: Source, treebank: Files, *, spellings: Mapping[str, str] | None = None, missing: Missing = "error"
) -> pd.DataFrame:
    """Add a phrase-structure parse to a word table, from Penn files. The options are as for `add_dependencies`.

    Returns:
        The table with `tree`, each word's stretch of the brackets, such as "(S (NP (DT The)" and "(NN dog))".
        Punctuation, empty elements and function tags are left out.
    """
    check_option("missing", missing, ("error", "skip"))
    passages = gather(words, "add_trees")
    parses = [
        Parsed(place, spoken.leaves(), tuple(_brackets(spoken)))
        for tree, place in placed_trees(treebank)
        if (bare := bare_tree(tree)) and (spoken := _without_punctuation(bare))
    ]
    rows: list[str | None] = [None] * passages.starts[-1]
    for text, span, pieces, holders in align(passages, parses, spellings or {}, missing):
        groups = itertools.groupby(zip(holders, pieces, strict=True), lambda pair: pair[0])
        found = {holder: " ".join(piece for _, piece in group) for holder, group in groups}
        for index in span:
            rows[passages.starts[text] + index] = found.get(index, NONE)
    return _with_parse(passages, {TREE: rows}, treebank)


def _with_parse(passages: Passages, columns: Mapping[str, Sequence[str | None]], treebank: Files) -> pd.DataFrame:
    names = [Path(file).name for file in ([treebank] if isinstance(treebank, str | Path) else treebank)]
    spread = {name: passages.spread(pd.Series(values, dtype="str")) for name, values in columns.items()}
    return with_columns(passages.table, spread, {"treebank": names[:20]})


def _meanings(sentences: Sequence[Sentence], given: Mapping[str, str]) -> Meanings:
    """The universal tag and the features that each tag of a treebank stands for."""
    for tag in given.values():
        if cause := tag_fault(tag):
            raise PsylmError(f"In tags=, {cause}")
    meanings = TAGS | {own: TAGS[tag] for own, tag in given.items()}
    unknown: dict[str, str] = {}
    for sentence in sentences:
        for token in sentence.tokens:
            if token.pos not in meanings and token.tag not in meanings and letters(token.form):
                tag = token.tag if token.pos == NONE and token.tag else token.pos
                unknown.setdefault(tag, f"{tag} ({token.form!r}; {sentence.place})")
    if unknown:
        raise PsylmError(
            f"These tags are neither universal nor Penn tags: {listing(unknown.values())}. Correct them, or say what "
            f'they stand for, as in tags={{"{min(unknown)}": "NOUN"}}.'
        )
    return meanings


def _dependency_parse(sentence: Sentence, meanings: Meanings) -> Parsed:
    tokens = sentence.tokens
    if (circular := find_cycle([token.head for token in tokens])) is not None:
        raise PsylmError(f"{sentence.place}: {tokens[circular].form!r} depends, through others, on itself. Correct it.")
    # The first part of a fused word, such as French "du", stands for all its letters.
    spelled = [token.form for token in tokens]
    for span, spelling, _ in sentence.written:
        if spelling is not None:
            spelled[span] = [spelling, *[""] * (len(spelled[span]) - 1)]
    kept = {old: new for new, old in enumerate(index for index, token in enumerate(tokens) if letters(token.form))}
    annotated = []
    for token in (tokens[index] for index in kept):
        if cause := relation_fault(token.relation.lower()):
            raise PsylmError(f"{sentence.place}, at {token.form!r}: {cause}")
        head = token.head
        while head is not None and head not in kept:
            head = tokens[head].head
        pos, features = meanings.get(token.pos) or meanings[token.tag]
        own_pos, implied = meanings.get(token.tag, ("", {}))
        if own_pos == pos or (own_pos, pos) == ("VERB", "AUX"):  # a Penn tag says what missing features would
            features = implied
        relation = "root" if head is None else RENAMED.get(token.relation, token.relation.lower())
        annotated.append(
            Annotated(pos, features | dict(token.features), relation, None if head is None else kept[head])
        )
    return Parsed(sentence.place, [spelled[index] for index in kept], tuple(annotated))


def _without_punctuation(tree: Tree) -> Tree:
    children = [child if isinstance(child, str) else _without_punctuation(child) for child in tree]
    return Tree(tree.label(), [child for child in children if (letters(child) if isinstance(child, str) else child)])


def _brackets(tree: Tree) -> Iterator[str]:
    """Each leaf with the brackets that open before it and close after it."""
    pieces = [
        piece
        for child in tree
        for piece in ([child.replace("(", "[").replace(")", "]")] if isinstance(child, str) else _brackets(child))
    ]
    pieces[0] = f"({tree.label()} {pieces[0]}"
    pieces[-1] += ")"
    yield from pieces
