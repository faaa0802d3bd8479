"""Three language models against the mean reading times of Natural Stories (Futrell et al. 2021).

The corpus's authors announced in 2025 that its trial-level times had been off by one word. These means are older, so
the example first checks which word they follow, and then asks whether the result depends on it. Published gains
for this corpus use other rows and baselines, so none is set beside these.
"""

import psylm

MODELS = {"distilgpt2": "distilgpt2", "gpt2": "gpt2", "pythia70m": "EleutherAI/pythia-70m"}

data = psylm.add_lexical(psylm.score(psylm.load_dataset("natural_stories"), MODELS, lags=2), lags=2)
print(psylm.check_shift(data))
for predictor in ("length", "surprisal_gpt2"):
    print(f"\nms per unit of {predictor}:\n{psylm.lag_profile(data, 'rt', predictor).round(2)}")

# Each word's next word, and the times as they would be if each had been stored one word early.
stories = data.groupby("item")
surprisals = {name: f"surprisal_{name}" for name in MODELS}
data = data.join(stories[["length", "log_freq", *surprisals.values()]].shift(-1).add_suffix("_next"))
data["rt_moved"] = stories["rt"].shift(1)
data = data.dropna(subset=["length_next", "rt_moved"])  # the same rows for every analysis

lexical = " + ".join(f"{name}{lag}" for name in ("length", "log_freq") for lag in ("", "_lag1", "_lag2"))
baseline = f"{lexical} + position + sentence_position + punctuation + sentence_start + sentence_end + (1 | item)"
result = psylm.predictive_power(f"log(rt) ~ {baseline}", data, surprisals, spillover=2)
print(f"\n{result}")

with_next = f"log(rt) ~ {baseline} + length_next + log_freq_next"
variants = {
    "as published": result,
    "next word in the baseline": psylm.predictive_power(with_next, data, surprisals, spillover=2),
    "times moved one word later": psylm.predictive_power(f"log(rt_moved) ~ {baseline}", data, surprisals, spillover=2),
}
print("\nHeld-out gain in nats per word, and gpt2's t for the word itself and the two before it:")
for name, variant in variants.items():
    gains = ", ".join(f"{row.model} {row.gain:.4f}" for row in variant.gains.itertuples())
    slopes = variant.coefs[variant.coefs.model == "gpt2"]
    print(f"  {name}: {gains}; t = {slopes.statistic.round(1).tolist()}")

own = " + ".join(f"surprisal_gpt2{lag}" for lag in ("", "_lag1", "_lag2"))
unseen = psylm.predictive_power(f"{with_next} + {own}", data, "surprisal_gpt2_next").gains.iloc[0]
print(
    f"\nThe surprisal of the next word, which readers had not seen, adds {unseen.gain:.4f} "
    f"[{unseen.conf_low:.4f}, {unseen.conf_high:.4f}], p = {unseen.p_value:.2g}."
)
if unseen.p_value < 0.05:
    print("So these times cannot say how much of the effect falls on a word itself and how much spills over.")
best = {variant.gains.model[variant.gains.gain.idxmax()] for variant in variants.values()}
worst = {variant.gains.model[variant.gains.gain.idxmin()] for variant in variants.values()}
print(
    f"Across the three analyses the best model is {' or '.join(sorted(best))}; the worst, {' or '.join(sorted(worst))}."
)
