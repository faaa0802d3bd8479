"""The study file and its runner."""
