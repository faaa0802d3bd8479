"""GPT-2 on the 34 SyntaxGym suites, beside the counts from the results that Hu et al. (2020) published.

Their run used no start token, and gave each word the space before it. It has one outcome for each item, which for
the two suites with a second prediction is that of the first.
"""

import pandas as pd

import psylm
from psylm.analysis.accuracies import accuracy

PUBLISHED = {
    "center_embed": 26, "center_embed_mod": 24, "cleft": 40, "cleft_modifier": 37, "fgd-embed3": 16,
    "fgd-embed4": 10, "fgd_hierarchy": 15, "fgd_object": 23, "fgd_pp": 21, "fgd_subject": 12, "mvrr": 22,
    "mvrr_mod": 21, "nn-nv-rpl": 1, "npi_orc_any": 37, "npi_orc_ever": 38, "npi_src_any": 22, "npi_src_ever": 35,
    "npz_ambig": 22, "npz_ambig_mod": 20, "npz_obj": 24, "npz_obj_mod": 24, "number_orc": 12, "number_prep": 15,
    "number_src": 15, "reflexive_orc_fem": 9, "reflexive_orc_masc": 16, "reflexive_prep_fem": 4,
    "reflexive_prep_masc": 15, "reflexive_src_fem": 3, "reflexive_src_masc": 12, "subordination": 22,
    "subordination_orc-orc": 20, "subordination_pp-pp": 21, "subordination_src-src": 19,
}  # fmt: skip
LEFT_OUT_OF_THE_PAPER = ["fgd-embed3", "fgd-embed4", "nn-nv-rpl"]

results = psylm.evaluate("syntaxgym", "gpt2", boundary="leading", start_token=False)
table = accuracy(results[results["prediction"] == "1"]).set_index("experiment")
table.insert(3, "published", pd.Series(PUBLISHED))

print(table[["n", "n_correct", "published", "accuracy", "conf_low", "conf_high"]].round(2).to_string())
print(f"\n{(table['n_correct'] == table['published']).sum()} of {len(table)} counts equal the published ones.")
paper = table.drop(LEFT_OUT_OF_THE_PAPER)
print(f"Mean accuracy over the paper's {len(paper)} suites: {paper['accuracy'].mean():.4f}", end=" ")
print(f"(published: {(paper['published'] / paper['n']).mean():.4f})")
