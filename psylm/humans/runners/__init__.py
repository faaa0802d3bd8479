"""Readers of what experiment runners write, and the steps from there to the word table."""
