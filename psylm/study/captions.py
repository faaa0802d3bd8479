"""What each kind of figure shows."""

CAPTIONS = {
    "regions": "Means with 95% {interval} intervals.",
    "regions_beside": "Means with 95% {interval} intervals; for a model's values, the items take the subjects' place.",
    "coefficients": "Fixed effects with 95% intervals, which are not corrected for multiple tests.",
    "residuals": "Checks of the model's residuals.",
    "robustness": "The effect and its 95% interval under each set of cut-offs and each transform.",
    "gains": "Each model's held-out gain in log-likelihood over the baseline, with its 95% interval.",
    "units": "Each unit's t statistic by layer. Those that survive the correction for the search are marked.",
    "layers": "What each layer adds to the baseline on held-out texts, with 95% intervals.",
    "waveforms": "The coefficient over time, with pointwise 95% bands. A bar marks what passes the correction.",
    "scalp_maps": "The coefficient's mean by window. A white dot means that half or more passes the correction.",
    "effects": "The predicted and the observed effects, with their intervals.",
    "by_item": "The human measure against the model's, with a point for each item.",
    "power": "Simulated power, with 95% Monte Carlo intervals.",
}
