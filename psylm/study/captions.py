"""What each kind of figure shows."""

CAPTIONS = {
    "regions": "Means with 95% {interval} intervals.",
    "regions_beside": "Means with 95% {interval} intervals; for a model's values, the items take the subjects' place.",
    "coefficients": "Fixed effects with 95% intervals, which are not corrected for multiple tests.",
    "residuals": "Checks of the model's residuals.",
    "robustness": "The effect and its 95% interval under each set of cut-offs and each transform.",
}
