"""A study's sources: their search in the cohort and in each fold, and what the results hold."""
