"""Validation at other sites, and the pooling of their results."""
