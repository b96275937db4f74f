"""Who takes part in a study, and how each patient is read."""
