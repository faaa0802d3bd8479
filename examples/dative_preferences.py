"""Does GPT-2 share people's preferences between "gave him the book" and "gave the book to him"? (Hawkins et al. 2020)

    python examples/dative_preferences.py [PAIRS]

Scoring all 5,000 pairs takes minutes on a CPU, so by default a seeded sample of 500 is used. A model's preference is
the prepositional sentence's surprisal minus the double object's. The columns `…_ratio` are the authors' own scores.
"""

import sys

import psylm

everything = psylm.load_dataset("dais", "pairs")
pairs = everything.sample(int(sys.argv[1]) if sys.argv[1:] else 500, random_state=0)
words = psylm.load_dataset("dais")
words = words[words["item"].isin(pairs["item"])]

# The data have no full stops. With one, a model scores a whole sentence and not the beginning of a longer one.
is_last = words["position"] == words.groupby(["item", "condition"])["position"].transform("max")
words = words.assign(word=words["word"].mask(is_last, words["word"] + ".")).drop(columns="text", errors="ignore")
sentences = psylm.by_trial(psylm.score(words, "gpt2"))
bits = sentences.pivot(index="item", columns="condition", values="surprisal")
pairs = pairs.assign(gpt2=pairs["item"].map(bits["prepositional"] - bits["double_object"]))

# Pairs with the same verb are alike, so the bootstrap draws verbs.
options = {"method": "spearman", "block": "verb_id"}
print(f"{len(pairs):,} of {len(everything):,} pairs\n")
print(psylm.correlate(pairs, "do_preference", ["gpt2", "gpt2_ratio", "lstm_ratio", "ngram_ratio"], **options))
theirs = psylm.correlate(everything, "do_preference", "gpt2_ratio", **options).correlations["estimate"].iloc[0]
print(f"\nThe authors' GPT-2 scores on all pairs: {theirs:.2f} (reference: 0.50)")
print(f"psylm's GPT-2 scores against theirs: r = {pairs['gpt2'].corr(pairs['gpt2_ratio']):.3f}")
