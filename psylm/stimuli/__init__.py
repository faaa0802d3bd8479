"""Templates, checks, lists and exports."""
