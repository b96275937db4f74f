"""A study's models, applied to new patients."""
