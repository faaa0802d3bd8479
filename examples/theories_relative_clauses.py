"""DLT, ACT-R, a PCFG and GPT-2 on subject and object relatives, beside Grodner & Gibson's (2005) reading times.

Their sentences are not available, so the predictions are for psylm's template, which begins in the same way.

python examples/theories_relative_clauses.py [FOLDER]

FOLDER holds the Penn trees for the grammar, such as GUM's (Zeldes 2017). It is $PSYLM_DATA/gum by default.
"""

import sys

import pandas as pd

import psylm
from psylm.tables.downloads import data_folder
from psylm.theories import ACTR, DLT, PCFG

REGIONS = ["head", "relativizer", "rc_noun", "rc_verb", "main_verb"]
PREDICTORS = {
    "integration_dlt": "DLT integration",
    "storage_dlt": "DLT storage",
    "retrieval_time_actr": "ACT-R (ms)",
    "surprisal_pcfg": "PCFG (bits)",
    "surprisal_gpt2": "GPT-2 (bits)",
}

grammar = PCFG.from_treebank(sys.argv[1] if len(sys.argv) > 1 else data_folder() / "gum")
words = psylm.score(psylm.build("relative_clauses"), {"dlt": DLT(), "actr": ACTR(), "pcfg": grammar, "gpt2": "gpt2"})
predicted = psylm.by_region(words).groupby(["region", "extraction"])[list(PREDICTORS)].mean()
observed = psylm.by_region(psylm.load_dataset("grodner2005")).groupby(["region", "extraction"])["rt"].mean()

table = pd.concat([observed.rename("readers (ms)"), predicted.rename(columns=PREDICTORS)], axis=1).loc[REGIONS]
effects = (table.xs("object", level="extraction") - table.xs("subject", level="extraction")).loc[REGIONS]
print("Means of each region's sum. The reading times mark no main verb.", table.round(1).to_string(), sep="\n")
print("\nObject minus subject relatives", effects.round(1).to_string(), sep="\n")
print("\nWhere in the clause each puts the object relative's largest cost")
clause = effects.loc[["rc_noun", "rc_verb"]]
print(clause.idxmax().where(clause.max() > 0, "no cost").to_string())
print(f"\nThe grammar scored {words['unknown_pcfg'].mean():.0%} of the words as members of a class of unknown words.")
