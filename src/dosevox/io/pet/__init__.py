"""PET series, read as body-weight SUV."""
