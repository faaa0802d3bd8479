"""The word table, joins, and reading, writing and downloading files."""
