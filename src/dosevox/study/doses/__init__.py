"""The registered cohort: patients' doses in one anatomy, from which every analysis starts."""
