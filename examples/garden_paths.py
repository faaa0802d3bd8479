"""Surprisal underpredicts garden paths: GPT-2 on the SAP benchmark, beside the effects of Huang et al. (2024).

The rate in ms per bit is learned from Natural Stories (Futrell et al. 2021). The authors learned theirs from their own
readers' fillers, so the predictions should agree with theirs in size, not to the ms. Both definitions of a word's
probability are run: "trailing" counts the space after a word as part of it, and "leading" the space before.
"""

import psylm

CONSTRUCTIONS = {name: (f"{name}_AMB", f"{name}_UAMB") for name in ("MVRR", "NPS", "NPZ")}
CONSTRUCTIONS["agreement"] = ("UNAGREE", "AGREE")

stories = psylm.add_lexical(psylm.load_dataset("natural_stories"), lags=2)
items = psylm.load_dataset("sap_benchmark").query("experiment == 'garden_path'")
published = psylm.load_dataset("sap_benchmark", "effects").rename(columns={"human_ms": "observed"})

for boundary in ("trailing", "leading"):
    corpus, words = (psylm.score(table, "gpt2", boundary=boundary, lags=2) for table in (stories, items))
    corpus = corpus[~corpus["sentence_start"] & ~corpus["sentence_end"]]
    result = psylm.predict_effects(corpus, words, published, constructions=CONSTRUCTIONS, regions="critical")
    print(f"=== boundary={boundary!r} ===\n\n{result}\n")
    beside = result.effects.merge(published[["construction", "region", "gpt2_ms"]])
    beside = beside.rename(columns={"gpt2_ms": "authors_gpt2", "observed": "readers"})
    print("One word after the critical one, in ms:")
    print(beside[["construction", "predicted", "authors_gpt2", "readers"]].round(1).to_string(index=False), end="\n\n")
