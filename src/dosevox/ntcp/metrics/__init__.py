"""Discrimination and calibration of predicted risks."""
