"""Whole survival analyses."""
