"""A small experiment for the tests of this folder."""

import numpy as np
import pandas as pd

from psylm.tables.words import word_ids

SENTENCES = {
    (1, "subject"): "The/head nurse/head who/who called/verb the/noun vet/noun left./end",
    (1, "object"): "The/head nurse/head who/who the/noun vet/noun called/verb left./end",
    (2, "subject"): "None/head who/who met/verb Ann/noun came/end back./end",
    (2, "object"): "None/head who/who Ann/noun met/verb came/end back./end",
}


def items():
    rows = [
        ("rc", item, condition, position, *chunk.split("/"))
        for (item, condition), sentence in SENTENCES.items()
        for position, chunk in enumerate(sentence.split(), 1)
    ]
    words = pd.DataFrame(rows, columns=["experiment", "item", "condition", "position", "word", "region"])
    words["word_id"] = word_ids(words)
    words["extraction"] = pd.Categorical(words.condition, ["subject", "object"])
    words["surprisal"] = np.random.default_rng(0).uniform(1, 20, len(words))
    words.attrs["psylm"] = {"columns": {"surprisal": {"model": "toy"}}}
    return words


def readers(subjects=4):
    """Each subject reads both items, in a Latin square."""
    words = items()[["experiment", "item", "condition", "position", "word"]]
    lists = [words[(words.item + (words.condition == "object")) % 2 == number] for number in (0, 1)]
    data = pd.concat([lists[s % 2].assign(subject=f"s{s + 1}") for s in range(subjects)], ignore_index=True)
    data.attrs = {}
    rt = np.random.default_rng(1).uniform(250, 600, len(data))
    return data.assign(trial=data.item, rt=rt, correct=(data.subject != "s2") | (data.item == 1))
