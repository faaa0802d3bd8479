"""The predictive power of DLT, ACT-R, a PCFG and GPT-2 for mean reading times in Natural Stories (Futrell et al. 2021).

python examples/theories_natural_stories.py [FOLDER]

FOLDER holds the Penn trees for the grammar, such as GUM's (Zeldes 2017). It is $PSYLM_DATA/gum by default.
"""

import sys

import psylm
from psylm.tables.downloads import data_folder
from psylm.theories import ACTR, DLT, PCFG, add_dependencies

SPILLOVER = 2
# Slips in the corpus's parses.
SPELLINGS = {"peaked": "peeked"}
TAGS = {"WPD": "WDT", "VPZ": "VBZ", "UH-ADV": "UH", "NP": "NOUN"}
DLT_COSTS, GPT2 = ["integration_dlt", "storage_dlt"], "surprisal_gpt2"
THEORIES = {"DLT": DLT_COSTS, "ACT-R": ["retrieval_time_actr"], "PCFG": ["surprisal_pcfg"]}

grammar = PCFG.from_treebank(sys.argv[1] if len(sys.argv) > 1 else data_folder() / "gum")
[parses] = (file for file in psylm.fetch_dataset("natural_stories") if file.suffix == ".conllx")
words = psylm.score(psylm.load_dataset("natural_stories"), grammar, name="pcfg", lags=SPILLOVER)  # slow, but cached
words = psylm.score(words, "gpt2", name="gpt2", lags=SPILLOVER)
words = add_dependencies(words, parses, spellings=SPELLINGS, tags=TAGS)
words = psylm.add_lexical(psylm.score(words, [DLT(), ACTR()], lags=SPILLOVER), lags=SPILLOVER)

# The grammar's surprisal is too low for words that it does not know, so the baseline says which those are.
lags = ["", *(f"_lag{lag}" for lag in range(1, SPILLOVER + 1))]
lexical = " + ".join(name + lag for name in ("length", "log_freq", "unknown_pcfg") for lag in lags)
place = "position + sentence_position + punctuation + sentence_start + sentence_end"
baseline = f"log(rt) ~ {lexical} + {place} + (1 | item)"
models = THEORIES | {"GPT-2": [GPT2]} | {f"GPT-2 + {name}": [GPT2, *columns] for name, columns in THEORIES.items()}
result = psylm.predictive_power(baseline, words, models, spillover=SPILLOVER)

shown = ["model", "gain", "conf_low", "conf_high", "p_adjusted"]
print(f"Held-out gain over the baseline, in nats per word, on {result.method['nobs']:,} words")
print(result.gains[shown].round(4).to_string(index=False))
print("\nWhat each theory adds to GPT-2")
print(result.comparisons.query("other == 'GPT-2' and nested")[shown].round(4).to_string(index=False))
print("\nSlopes of log reading time. Each theory predicts a positive one.")
slopes = result.coefs[result.coefs["model"].isin([*THEORIES, "GPT-2"])]
print(slopes[["term", "estimate", "statistic"]].to_string(index=False, float_format="{:.3g}".format))
print("", *result.notes, sep="\n")
