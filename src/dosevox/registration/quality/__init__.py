"""Scores of a registration, and the gate that they must pass."""
