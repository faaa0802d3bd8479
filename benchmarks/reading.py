"""Reading, joining, excluding and lagging PCIbex results, at sizes up to a million rows.

    python benchmarks/reading.py [--quick]

Each size runs in a fresh process, so that its peak memory is its own. Growth is linear if the time per row holds.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psylm

SIZES = (125_000, 250_000, 500_000, 1_000_000)
QUICK_SIZES = (5_000, 10_000)
STEPS = ("read", "join", "exclude", "lag")


def prepare(rows, folder):
    """Write a results file of at least this many word rows, and the items."""
    from psylm.humans.rehearsal import write_results

    lists = psylm.make_lists(
        psylm.build("relative_clauses", items=24), fillers=psylm.build("fillers", items=36), seed=1
    )
    subjects = -(-rows // lists.groupby("list").size().min())
    write_results(psylm.simulate(lists, subjects=int(subjects), seed=1), "pcibex", folder / "results.csv")
    psylm.write_table(lists.drop(columns=["list", "trial"]).drop_duplicates("word_id"), folder / "words.parquet")


def peak_gigabytes():
    status = Path("/proc/self/status")  # on Linux, getrusage also counts the parent's memory
    if status.exists():
        return next(int(line.split()[1]) for line in status.read_text().splitlines() if "VmHWM" in line) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def measure(folder):
    words = psylm.read_table(folder / "words.parquet")
    read, join, exclude, lag = psylm.read_spr, psylm.join, psylm.exclude, psylm.add_lags  # imports are not timed
    steps = {
        "read": lambda _: read(folder / "results.csv"),
        "join": lambda data: join(data, words),
        "exclude": lambda data: exclude(data, accuracy=0.7, below=100, above=3000, sd=2.5),
        "lag": lambda data: lag(data, lags=2),
    }
    result, data = {}, None
    for name, step in steps.items():
        start = time.perf_counter()
        data = step(data)
        result[name] = time.perf_counter() - start
        result.setdefault("peak", peak_gigabytes())
    print(json.dumps({**result, "rows": len(data)}))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(arguments.measure)
    print(f"{'word rows':>10} {'file MB':>8} {'read GB':>8}", *(f"{f'{step} s (µs/row)':>20}" for step in STEPS))
    for size in QUICK_SIZES if arguments.quick else SIZES:
        with tempfile.TemporaryDirectory() as name:
            prepare(size, Path(name))
            megabytes = (Path(name) / "results.csv").stat().st_size / 1e6
            result = json.loads(subprocess.check_output([sys.executable, __file__, "--measure", name]))
        times = (f"{result[step]:.2f} ({result[step] / result['rows'] * 1e6:.2f})".rjust(20) for step in STEPS)
        print(f"{result['rows']:>10,} {megabytes:>8.0f} {result['peak']:>8.2f}", *times)
    if not arguments.quick:
        met = result["read"] < 5 and result["peak"] < 1.5
        print(f"Target, a million rows read in under 5 s and 1.5 GB: {'met' if met else 'missed'}")
    return None


if __name__ == "__main__":
    main()
