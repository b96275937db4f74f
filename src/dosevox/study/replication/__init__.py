"""A second cohort in the anatomy of a first study, whose finding it puts to the test."""
