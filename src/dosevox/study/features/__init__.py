"""One table row of features per patient."""
