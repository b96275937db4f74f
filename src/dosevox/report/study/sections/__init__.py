"""The sections of a study report, one to a file."""
