"""The wall of a hollow organ, unfolded into rows and columns."""
