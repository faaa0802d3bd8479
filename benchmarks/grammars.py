"""Time a treebank grammar on Natural Stories, and beside NLTK's Viterbi parser on a few short sentences.

NLTK is too slow for more. It gets only the lexical rules of the sentence's own words, which favours it.

Run: python -m benchmarks.grammars [--treebank FOLDER] [--quick]
"""

import argparse
import inspect
import math
import os
import time
from pathlib import Path

import nltk

import psylm
from psylm.theories import PCFG, BigramTagger, Parser, coverage

TARGET_SECONDS, TARGET_RATIO = 300, 20
NO_TIME_LIMIT = {"max_time": None} if "max_time" in inspect.signature(nltk.ViterbiParser).parameters else {}


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def corpus(grammar, tagger, words):
    cases = {
        "surprisal": (grammar, None),
        "surprisal and entropy reduction": (grammar, ["surprisal", "entropy_reduction", "status"]),
        "left-corner steps of the best parse": (Parser(grammar, search="best"), None),
        "bigram tagger": (tagger, None),
    }
    print(f"\n{len(words):,} words, without the cache; the target for all surprisals is {TARGET_SECONDS} s")
    for name, (model, measures) in cases.items():
        scored, seconds = timed(psylm.score, words, model, measures=measures, cache=False)
        print(f"{name:<38} {seconds:7.2f} s  sentences: {coverage(scored).sentences.to_dict()}")


def beside_nltk(grammar, sentences, lengths):
    whole = grammar.to_nltk()
    print(f"\nOne sentence each; the target for NLTK's parse over our surprisal is {TARGET_RATIO}x")
    print("tokens  NLTK's parse  our surprisal  ratio  our parse  ratio")
    for length in lengths:
        sentence = min(sentences, key=lambda each: abs(len(grammar.tokens(each)) - length))
        tokens = [token.entry for token in grammar.tokens(sentence)]
        needed = [rule for rule in whole.productions() if rule.is_nonlexical() or rule.rhs()[0] in tokens]
        parser = nltk.ViterbiParser(nltk.CFG(whole.start(), needed, calculate_leftcorners=False), **NO_TIME_LIMIT)
        theirs, slow = timed(parser.parse_one, tokens)
        _, scoring = timed(psylm.score, sentence, grammar, cache=False)
        ours, parsing = timed(grammar.parse, sentence)
        if not math.isclose(ours.logprob(), theirs.logprob()):
            raise SystemExit(f"The best parses of {sentence!r} differ: {ours.logprob()} and {theirs.logprob()} bits.")
        print(
            f"{len(tokens):6} {slow:11.2f} s {scoring:12.3f} s {slow / scoring:5.0f}x "
            f"{parsing:8.3f} s {slow / parsing:5.0f}x"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--treebank", type=Path, default=Path(os.environ.get("PSYLM_DATA", "")) / "gum")
    parser.add_argument("--quick", action="store_true", help="three sentences, and one for NLTK")
    options = parser.parse_args()
    words = psylm.load_dataset("natural_stories")
    sentences = words.groupby(["item", "sentence"], observed=True)["word"].agg(" ".join).tolist()
    grammar, seconds = timed(PCFG.from_treebank, options.treebank)
    print(f"{grammar}, estimated in {seconds:.2f} s")
    chosen = words[(words["item"] == words["item"].iloc[0]) & (words["sentence"] <= 3)] if options.quick else words
    corpus(grammar, BigramTagger.from_treebank(options.treebank), chosen)
    beside_nltk(grammar, sentences, [6] if options.quick else [6, 9, 12, 15])


if __name__ == "__main__":
    main()
