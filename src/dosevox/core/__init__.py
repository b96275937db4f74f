"""Errors, compilation, parallel work and other plumbing that every stage shares."""
