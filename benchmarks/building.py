"""Time `psylm.build` on 100,000 sentences. The target is 5 s.

python benchmarks/building.py [--quick]
"""

import argparse
import time

import psylm

TARGET_S = 5.0
# Template, and its conditions per item. Fewer conditions mean more items to sample for as many sentences.
CASES = {"npi_across_rc": 4, "agreement_across_subject_rc": 8, "attachment": 4, "agreement_long_nested": 24}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="2,000 sentences, to see that the script runs")
    sentences = 2_000 if parser.parse_args().quick else 100_000

    psylm.build("practice")  # imports are not part of the time
    print(f"{'template':<30}{'items':>8}{'sentences':>11}{'words':>11}{'seconds':>9}")
    slowest = 0.0
    for name, conditions in CASES.items():
        items = -(-sentences // conditions)
        start = time.perf_counter()
        words = psylm.build(name, items=items, seed=1)
        seconds = time.perf_counter() - start
        slowest = max(slowest, seconds)
        print(f"{name:<30}{items:>8,}{(words['position'] == 1).sum():>11,}{len(words):>11,}{seconds:>9.2f}")
    if sentences == 100_000:
        print(f"The target of {TARGET_S:g} s is {'met' if slowest < TARGET_S else 'MISSED'}.")


if __name__ == "__main__":
    main()
