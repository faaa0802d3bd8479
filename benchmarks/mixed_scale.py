"""Time and peak memory of a corpus-sized model: 180 subjects with four slopes, crossed with 10,000 words.

python -m benchmarks.mixed_scale
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import psylm

SLOPES = ["surprisal", "length", "frequency", "position"]
FORMULA = f"y ~ {' + '.join(SLOPES)} + (1 + {' + '.join(SLOPES)} | subject) + (1 | word)"


def measure(rows, words):
    random = np.random.default_rng(0)
    subject, word = np.divmod(random.choice(180 * words, rows, replace=False), words)
    values = random.normal(size=(words, 4))[word]
    slopes = random.normal(0.05, 0.03, (180, 4))[subject]
    y = (values * slopes).sum(axis=1) + random.normal(0, 0.2, 180)[subject] + random.normal(0, 0.1, words)[word]
    data = pd.DataFrame(values, columns=SLOPES).assign(subject=subject, word=word, y=y + random.normal(0, 0.3, rows))
    psylm.lmer("y ~ length + (1 | subject)", data.head(5000))
    start = time.perf_counter()
    fit = psylm.lmer(FORMULA, data)
    assert fit.converged and fit.coefs.p_value.notna().all()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return f"{rows:9,} rows, {words:6,} words: {time.perf_counter() - start:5.2f} s, whole process {peak:.2f} GB"


if __name__ == "__main__":
    for size in [(100_000, 1_000), (100_000, 10_000), (300_000, 3_000), (1_000_000, 10_000)]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(measure, *size).result(), flush=True)
