"""Recursive partition: regimes, each with its own model and inputs."""
