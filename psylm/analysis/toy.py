"""A small simulated corpus with known effects, for examples and for trying an analysis out."""

import numpy as np
import pandas as pd

from psylm.scoring.hidden import Activations
from psylm.tables.words import word_ids


def toy_corpus(
    *, texts: int = 40, words: int = 8, subjects: int = 6, units: int = 8, effect: float = 20, seed: int = 0
) -> tuple[pd.DataFrame, Activations]:
    """Simulated reading times, and two layers of random activations.

    Times rise by 3 ms a character, by 5 ms a bit of `surprisal`, and by `effect` ms for each 1 of unit 3 in layer 1.
    They do not depend on `noise`. Subjects, word tokens and word types have random intercepts. A sentence has 8 words.

    Args:
        texts: The number of texts.
        words: The number of words in each.
        subjects: The number of readers, who all read all.
        units: The width of a layer, at least 4.
        effect: The planted unit's slope.
        seed: The random seed.
    """
    random, count = np.random.default_rng(seed), texts * words
    types = random.zipf(1.3, count) % 200
    table = pd.DataFrame({"item": np.arange(count) // words + 1, "position": np.arange(count) % words + 1})
    table = table.assign(word=[f"w{number}" for number in types], word_id=word_ids(table))
    values = random.normal(size=(count, 2 * units)).astype(np.float32)
    layout = pd.DataFrame({"layer": np.repeat([0, 1], units), "unit": np.tile(np.arange(units), 2)})
    activations = Activations(
        values, table, layout, {"model": "a simulated network", "pooling": "last", "when": "after"}
    )

    table = table.assign(sentence=(table["position"] + 7) // 8, length=random.integers(2, 10, 200)[types])
    table = table.assign(surprisal=random.gamma(4, 2, count), noise=random.gamma(4, 2, count))
    means = 300 + 3 * table["length"] + 5 * table["surprisal"] + effect * values[:, units + 3]
    means += random.normal(0, 15, count) + random.normal(0, 10, 200)[types]
    times = means.to_numpy() + random.normal(0, 25, (subjects, 1)) + random.normal(0, 30, (subjects, count))
    data = pd.DataFrame({"subject": np.arange(subjects) + 1}).merge(table, how="cross")
    return data.assign(rt=times.ravel(), simulated=True), activations
