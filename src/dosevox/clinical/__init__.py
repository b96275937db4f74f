"""Patients, courses of treatment, outcomes and covariates."""
