"""A study of dose maps that were brought into one anatomy elsewhere."""
