"""Models as values that can be applied, saved and shared."""
