"""GPT-2's surprisal, units and layers against single-trial N400 amplitudes (Frank et al. 2015).

The amplitudes are in µV, so a negative slope is a larger N400. The layers take a few minutes on one core.
"""

import psylm

PUBLISHED_T = -7.01  # de Varda et al. (2024): GPT-2's surprisal on these words' means, with their own covariates
LAYERS = [0, 4, 8, 12]

data = psylm.score(psylm.load_dataset("frank2015"), "gpt2")
baseline = "n400 ~ baseline + log_freq + length + position + (1 | subject)"

power = psylm.predictive_power(baseline, data, "surprisal", shapes=["linear", "log", "spline"], folds=5)
print(power)
slope = power.coefs.iloc[0]
print(f"\nSurprisal: {slope.estimate:.3f} µV per bit, t = {slope.statistic:.2f}; published, t = {PUBLISHED_T}.")

activations = psylm.activations(data, "gpt2")
units = psylm.scan_units(f"{baseline} + surprisal", data, activations)
method = units.attrs["psylm"]["analysis"]
print(
    f"\nBeyond surprisal, {(units.p_adjusted <= 0.05).sum()} of {len(units):,} units pass the family-wise threshold of "
    f"|t| = {method['threshold']:.2f}; {(units.p_value <= 0.05).sum():,} would pass without correction."
)
print(units.nsmallest(5, "p_value")[["layer", "unit", "estimate", "statistic", "p_adjusted"]].to_string(index=False))
print(*method["notes"], sep="\n")

halves = psylm.scan_units(f"{baseline} + surprisal", data, activations, confirm=0.5)
print(f"\nOf the 10 leaders in half of the sentences, the other half confirms {halves.confirmed.sum()}.\n")

controls = {
    "static": psylm.control_activations(data, "gpt2", "static"),
    "untrained": psylm.control_activations(data, "gpt2", "untrained", layers=8),
}
print(psylm.encode(baseline, data, psylm.activations(data, "gpt2", layers=LAYERS), controls=controls))
