"""Human data: readers, exclusions, ERPs and simulated readers."""
