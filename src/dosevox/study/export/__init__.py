"""Results for planning systems and for sharing."""
