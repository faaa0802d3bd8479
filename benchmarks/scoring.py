"""Scoring with gpt2 beside minicons, on the CPU, in fp32 and without the cache.

    PSYLM_DATA=FOLDER python -m benchmarks.scoring [CASE ...] [--quick]

Needs minicons. Models are loaded and warmed up before any clock starts. Minicons gets its best of several batch
sizes, and psylm its best of as many runs. "of peak" is the arithmetic of the distinct prefixes, over the time taken,
as a share of the fastest fp32 matrix product that this run finds.
"""

import argparse
import csv
import functools
import json
import multiprocessing
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers

import psylm
from psylm.scoring.kernels import product

TARGETS = {"blimp": 3, "syntaxgym": 2.5, "marvin_linzen": 15, "natural": 1.6}
CASES = [*TARGETS, "default", "activations", "masked", "stories", "memory"]
BATCH_SIZES = (16, 32, 64, 128)
OPTIONS = {"device": "cpu", "cache": False, "unit": "nats"}
MASKED = "distilbert-base-uncased"
# Two operations for each weight of gpt2's twelve blocks and of its output layer.
FLOPS_PER_TOKEN = 2 * (12 * 12 * 768**2 + 50257 * 768)


def data(name):
    return Path(os.environ["PSYLM_DATA"]) / name


def read_tsv(name):
    return pd.read_csv(data(name), sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False)


def marvin_linzen(pairs):
    return pairs[["grammatical", "ungrammatical"]].to_numpy().ravel().tolist()


def sentences(name):
    if name == "blimp":
        lines = data("blimp/data/distractor_agreement_relative_clause.jsonl").read_text().splitlines()[:150]
        return [json.loads(line)[key] for line in lines for key in ("sentence_good", "sentence_bad")]
    if name == "syntaxgym":
        return [
            " ".join(region["content"].strip() for region in text["regions"] if region["content"].strip())
            for suite in ("mvrr", "npz_ambig", "number_orc")
            for item in json.loads(data(f"syntaxgym/suites/{suite}.json").read_text())["items"]
            for text in item["conditions"]
        ]
    if name == "marvin_linzen":
        return marvin_linzen(read_tsv("marvin_linzen/pairs.tsv.gz").query("template == 'obj_rel_within_anim'")[:150])
    words = psylm.read_table(data("frank2015/data_ET.csv")).drop_duplicates(["sent_nr", "word_pos"])
    return words.sort_values("word_pos").groupby("sent_nr").word.agg(" ".join).tolist()


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def best(runs, function, *arguments, **options):
    return min((timed(function, *arguments, **options) for _ in range(runs)), key=lambda run: run[0])


def peak_flops(runs):
    inputs, weight = torch.randn(1024, 768), torch.randn(3072, 768)
    products = [lambda x: x @ weight.T, *(product(weight, None, prepack=prepack) for prepack in (False, True))]
    return 2 * inputs.numel() * len(weight) / min(best(runs, multiply, inputs)[0] for multiply in products)


@functools.cache
def rival(masked=False):
    from minicons import scorer

    model = scorer.MaskedLMScorer(MASKED, "cpu") if masked else scorer.IncrementalLMScorer("gpt2", "cpu")
    model.model.float()
    model.tokenizer.batch_encode_plus = model.tokenizer.__call__  # its masked scorer uses this name from transformers 4
    model.sequence_score(["Warm up first."])
    return model


def rival_scores(model, texts, size, **options):
    batches = (texts[start : start + size] for start in range(0, len(texts), size))
    return [-score for batch in batches for score in model.sequence_score(batch, lambda x: x.sum().item(), **options)]


def rival_states(texts, size):
    """Minicons looks words up by string, so the bare pass that it would make stands in for it."""
    tokenizer, network = rival().tokenizer, rival().model.base_model
    for start in range(0, len(texts), size):
        batch = [tokenizer.bos_token + text for text in texts[start : start + size]]
        network(**tokenizer(batch, return_tensors="pt", padding=True), output_hidden_states=True, use_cache=False)


def prefixes(texts, with_last):
    """The number of distinct prefixes whose next token has to be predicted."""
    rows = [(-1, *ids) for ids in rival().tokenizer(texts).input_ids]
    return len({row[:length] for row in rows for length in range(1, len(row) + with_last)})


def report(case, texts, ours, theirs, *notes):
    size, seconds = min(theirs.items(), key=lambda entry: entry[1])
    times = f"psylm {ours:6.2f} s   rival {seconds:6.2f} s (batch {size:3})   {seconds / ours:5.1f}x"
    print(f"{case:22}{len(texts):4} texts   {times}   {'   '.join(notes)}", flush=True)


def beside_minicons(case, texts, model, sizes, peak, theirs, **ours):
    psylm.score(texts[:8], model, **OPTIONS)
    runs = {size: timed(rival_scores, rival(model == MASKED), texts, size, **theirs) for size in sizes}
    seconds, scored = best(len(sizes), psylm.score, texts, model, **OPTIONS, **ours)
    totals = scored.groupby("item")[scored.columns[-1]].sum().abs()
    notes = [f"target {TARGETS[case]}x"] if case in TARGETS else []
    if ours.get("boundary") != "trailing":  # minicons defines that correction otherwise
        notes.append(f"scores within {np.abs(totals - runs[sizes[0]][1]).max():.1g} nats")
    if model != MASKED:
        count = prefixes(texts, with_last=ours["boundary"] == "trailing")
        notes.append(f"{count:,} prefixes, {count * FLOPS_PER_TOKEN / seconds / peak:.0%} of peak")
    report(case, texts, seconds, {size: run[0] for size, run in runs.items()}, *notes)


def memory(counts):
    """Run in a new process, whose high-water mark nothing else has raised."""
    texts = marvin_linzen(read_tsv("marvin_linzen/pairs.tsv.gz")[: max(counts) // 2 + 400][400:])
    psylm.score(sentences("natural")[: min(counts) // 10], "gpt2", **OPTIONS)  # fills whole batches
    for count in counts:
        seconds, scored = timed(psylm.score, texts[:count], "gpt2", boundary="leading", **OPTIONS)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        result = scored.memory_usage(deep=True).sum() / 2**20
        print(
            f"memory {count:7,} sentences   {seconds:6.2f} s   peak {peak:,.0f} MiB   result {result:.1f} MiB",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--quick", action="store_true", help="a few sentences, to see that it runs")
    arguments = parser.parse_args()
    if not set(cases := arguments.cases or CASES) <= set(CASES) or "PSYLM_DATA" not in os.environ:
        parser.error(f"set PSYLM_DATA, and choose cases from {', '.join(CASES)}")
    most, sizes = (12, BATCH_SIZES[:1]) if arguments.quick else (None, BATCH_SIZES)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)

    if "memory" in cases:  # first, since a new process starts from its parent's mark
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(memory, (20, 100) if arguments.quick else (2_000, 10_000, 50_000)).result()
    peak = peak_flops(3 if arguments.quick else 40)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, peak {peak / 1e9:.0f} GFLOP/s")
    natural = sentences("natural")[:most]
    for case in (case for case in TARGETS if case in cases):
        beside_minicons(case, sentences(case)[:most], "gpt2", sizes, peak, {"bos_token": True}, boundary="leading")
    if "default" in cases:
        theirs = {"bos_token": True, "bow_correction": True}
        for case in ("blimp", "natural"):
            beside_minicons(
                f"default, {case}", sentences(case)[:most], "gpt2", sizes[:2], peak, theirs, boundary="trailing"
            )
    if "activations" in cases:
        psylm.activations(natural[:8], "gpt2", device="cpu")
        seconds, states = best(2, psylm.activations, natural, "gpt2", device="cpu")
        theirs = {size: timed(rival_states, natural, size)[0] for size in sizes[:2]}
        report("activations", natural, seconds, theirs, f"{states.values.shape}; the rival is a bare padded pass")
    if "masked" in cases:
        theirs = {"PLL_metric": "within_word_l2r"}
        beside_minicons("masked", natural[: 3 if most else 48], MASKED, [size // 4 for size in sizes[:2]], peak, theirs)
    if "stories" in cases:
        words = read_tsv("natural_stories/all_stories.tok").rename(columns={"zone": "position"})[: most and 200]
        psylm.score(natural[:8], "gpt2", **OPTIONS)
        seconds = timed(psylm.score, words, "gpt2", **OPTIONS)[0]
        print(f"stories {len(words):,} words   {seconds:.2f} s   (minicons cannot score past the window)")


if __name__ == "__main__":
    main()
