"""Studies on the unfolded wall of a hollow organ, for which no CT is registered."""
