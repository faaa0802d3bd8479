"""Time the structural theories on the 10,256 words of Natural Stories. Each should take seconds.

python -m benchmarks.theories [--quick]
"""

import argparse
import time

import psylm
from psylm.theories import ACTR, DLT, DependencyLength, OpenNodes, VectorSymbolic, add_dependencies, add_trees

TARGET_S = 10.0
SPELLINGS = {"peaked": "peeked"}
TAGS = {"WPD": "WDT", "VPZ": "VBZ", "UH-ADV": "UH", "NP": "NOUN"}
MODELS = {
    "DLT": DLT(),
    "DLT, all variants": DLT(variants="all"),
    "dependency length": DependencyLength(),
    "open nodes": OpenNodes(),
    "open nodes from dependencies": OpenNodes(structure="dependencies"),
    "ACT-R": ACTR(),
    "tensor products": VectorSymbolic(code="tensor"),
    "holographic representations": VectorSymbolic(code="hrr"),
    "spatter codes": VectorSymbolic(code="spatter"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one story, to see that the script runs")
    quick = parser.parse_args().quick
    files = {file.suffix: file for file in psylm.fetch_dataset("natural_stories")}
    words = psylm.load_dataset("natural_stories")
    words = words[words["item"] == words["item"].iloc[0]] if quick else words
    seconds = {}

    def timed(name, function, *arguments, **options):
        start = time.perf_counter()
        result = function(*arguments, **options)
        seconds[name] = time.perf_counter() - start
        print(f"{name:<32}{len(result):>8,}{seconds[name]:>9.2f}")
        return result

    print(f"{'step':<32}{'words':>8}{'seconds':>9}")
    words = timed("add_dependencies", add_dependencies, words, files[".conllx"], spellings=SPELLINGS, tags=TAGS)
    words = timed("add_trees", add_trees, words, files[".penn"], spellings=SPELLINGS)
    for name, model in MODELS.items():
        timed(name, psylm.score, words, model, cache=False)
    if not quick:
        print(f"The target of {TARGET_S:g} s for each is {'met' if max(seconds.values()) < TARGET_S else 'MISSED'}.")


if __name__ == "__main__":
    main()
