"""The mixed-model engine. It knows nothing about language."""
