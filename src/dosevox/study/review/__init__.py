"""The review of patients' files, before any is used."""
