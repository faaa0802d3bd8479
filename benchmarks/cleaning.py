"""Time simulating, excluding, lagging and averaging at three sizes, to show that each grows linearly.

Run: python benchmarks/cleaning.py [--quick]
"""

import argparse
import time

import numpy as np
import pandas as pd

import psylm
from psylm.humans.residuals import add_residuals
from psylm.humans.simulation import Simulator

EFFECTS = {"rc_verb[object]": 60, "length": 4}


def seconds(step, *arguments):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        step(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="up to 20,000 rows")
    quick = parser.parse_args().quick
    lists = psylm.make_lists(psylm.build("relative_clauses", items=32), fillers=psylm.build("fillers", items=48))
    lists["length"] = lists["word"].str.len()
    steps = {
        "simulate": lambda data: psylm.simulate(lists, subjects=data["subject"].max(), effects=EFFECTS),
        "exclude": lambda data: psylm.exclude(data, accuracy=0.75, wrong_answers=True, below=100, above=2000, sd=2.5),
        "add_lags": lambda data: psylm.add_lags(data, lags=2),
        "add_residuals": add_residuals,
        "condition_means": lambda data: psylm.condition_means(data, by="region"),
    }
    table = {}
    for rows in (10_000, 20_000) if quick else (250_000, 1_000_000, 4_000_000):
        data = psylm.simulate(lists, subjects=rows * lists["list"].nunique() // len(lists), effects=EFFECTS)
        table[f"{len(data):,} rows"] = {name: 1e6 * seconds(step, data) / len(data) for name, step in steps.items()}
    print("Seconds per million rows, best of 3. Linear growth keeps each line level.")
    print(pd.DataFrame(table).round(2).to_string())

    simulator, rng, draws = Simulator(lists, 48, EFFECTS), np.random.default_rng(0), 10 if quick else 1000
    elapsed = seconds(lambda: [simulator.times(rng).size for _ in range(draws)])
    print(f"\n{draws:,} samples of 48 readers ({len(simulator.table):,} rows each): {elapsed:.2f} s")


if __name__ == "__main__":
    main()
