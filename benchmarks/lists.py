"""Time `make_lists` on 64 lists of 200 trials, verification and the word table included.

Run: python benchmarks/lists.py [--quick]
"""

import argparse
import statistics
import time

import pandas as pd

from psylm import PsylmError, make_lists

TARGET = 2.0  # seconds


def experiment(name, items, conditions):
    """Twelve-word texts, with yes and no alternating from item to item."""
    rows = [
        (name, item, condition, position, "word", "Is it so?", ("yes", "no")[item % 2])
        for item in range(1, items + 1)
        for condition in conditions
        for position in range(1, 13)
    ]
    return pd.DataFrame(rows, columns=["experiment", "item", "condition", "position", "word", "question", "answer"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="8 lists, once")
    lists, repeats = (8, 1) if parser.parse_args().quick else (64, 5)
    three = [experiment("a", 48, "abcd"), experiment("b", 32, "abcdefgh"), experiment("c", 20, "ab")]
    tight = {"spacing": 1, "separators": "fillers", "max_condition_run": 1, "max_answer_run": 2}
    cases = {
        "one experiment, defaults": ([experiment("a", 64, "abcd")], 136, {}),
        "three experiments, spacing 2": (three, 100, {"spacing": 2, "opening": 3}),
        "three experiments, no filler to spare": (three, 100, tight),
        "impossible": (three, 100, {"spacing": 5}),
    }
    print(f"{lists} lists of 200 trials, median of {repeats}; the target for 64 lists is {TARGET:g} s")
    for name, (words, count, options) in cases.items():
        fillers, times = experiment("filler", count, "-"), []
        for seed in range(repeats):
            start = time.perf_counter()
            try:
                outcome = f"{len(make_lists(words, fillers=fillers, lists=lists, seed=seed, **options)):,} rows"
            except PsylmError as error:
                outcome = str(error)
            times.append(time.perf_counter() - start)
        print(f"{name:<38} {statistics.median(times):6.2f} s  {outcome}")


if __name__ == "__main__":
    main()
