"""A first study file, proposed from what a folder holds."""
