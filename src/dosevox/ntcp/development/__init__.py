"""Select, fit and validate a model."""
