"""Delineated structures: contours, masks, margins, set operations and names."""
