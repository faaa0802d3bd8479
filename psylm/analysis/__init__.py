"""Models, suites and predictors against human data."""
