"""Fits of stated predictors."""
