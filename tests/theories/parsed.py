"""Small parses, written as tables."""

import pandas as pd

from psylm.stimuli.annotation import COLUMNS


def parsed(text, **keys):
    """A word table from "word/tag/relation/head" entries, each of which may end in "/features"."""
    rows = [(*entry.split("/"), "_")[:5] for entry in text.split()]
    table = pd.DataFrame(rows, columns=["word", COLUMNS[0], *COLUMNS[2:], COLUMNS[1]])
    return table.assign(position=range(1, len(table) + 1), **keys)


def conllu(text):
    """The same entries as CoNLL-U."""
    rows = parsed(text)[["position", "word", *COLUMNS]].itertuples(index=False)
    lines = (
        f"{at}\t{word}\t_\t{tag}\t_\t{features}\t{head}\t{relation}\t_\t_\n"
        for at, word, tag, features, relation, head in rows
    )
    return "".join(lines) + "\n"
