"""Probabilistic grammars, the parsers that use them, and a bigram tagger."""
