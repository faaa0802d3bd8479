"""A small 2 x 2 Latin square, made without the template language, for the tests of this folder."""

import itertools

import pandas as pd

REGIONS = {
    "subject": ["head", "who", "verb", "noun", "noun", "main", "end", "end"],
    "object": ["head", "who", "noun", "noun", "verb", "main", "end", "end"],
}


def latin_square(items=24):
    cells = list(itertools.product(REGIONS, ["animate", "inanimate"]))
    rows = []
    for number, item in itertools.product(range(4), range(1, items + 1)):
        clause, head = cells[(item + number) % 4]
        for position, region in enumerate(REGIONS[clause], 1):
            word = f"{region}{item}"
            answer = None if item % 3 == 0 else ["yes", "no"][item % 2]
            keys = ("rc", item, f"{clause}_{head}", clause, head, position, word, region)
            rows.append((*keys, answer and "Well?", answer, number + 1, item))
    names = ["experiment", "item", "condition", "clause", "head", "position", "word", "region"]
    lists = pd.DataFrame(rows, columns=[*names, "question", "answer", "list", "trial"])
    return lists.astype({"clause": pd.CategoricalDtype(list(REGIONS)), "head": "category"})
