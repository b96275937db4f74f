"""Ways to select predictors, and steps that prepare them."""
