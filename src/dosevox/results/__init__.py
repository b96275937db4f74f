"""A study's results, in memory and as a folder."""
