"""The compiled inner loops of the permutation tests."""
