"""One module for each runner, and what they share: the trials, the settings and the output folder."""
