"""The model protocol, alignment and language models."""
