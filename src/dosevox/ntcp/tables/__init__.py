"""A cohort's table, read for modelling."""
