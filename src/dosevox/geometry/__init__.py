"""Grids and images in patient coordinates, with resampling, smoothing and distances."""
