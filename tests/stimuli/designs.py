"""Small word tables, written out."""

import pandas as pd

from psylm.tables.words import word_ids


def table(texts, experiment="e", **design):
    """A word table from (item, condition, text[, answer]). In a text, "np:The dog|verb:ran." names the regions."""
    rows = []
    for item, condition, text, *answer in texts:
        pieces = [piece.rpartition(":") for piece in text.split("|")]
        words = [(word, region or None) for region, _, phrase in pieces for word in phrase.split()]
        asked = ("Is it so?", answer[0]) if answer and answer[0] else (None, None)
        rows += [(experiment, item, condition, place, 1, *word, *asked) for place, word in enumerate(words, 1)]
    columns = ["experiment", "item", "condition", "position", "sentence", "word", "region", "question", "answer"]
    words = pd.DataFrame(rows, columns=columns)
    words = words.assign(word_id=word_ids(words))
    words.attrs["psylm"] = {"design": {experiment: design}}
    return words


def design(items, conditions="ab", experiment="e", answer=lambda item, condition: None, first=1):
    cells = [(item, condition) for item in range(first, first + items) for condition in conditions]
    return table([(i, c, f"{experiment}{i} {c}.", answer(i, c)) for i, c in cells], experiment)


def fillers(count, answer=lambda item, condition: None):
    return design(count, "-", "filler", answer) if count else None
