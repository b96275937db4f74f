"""Maps over the anatomy, in figures and in the viewer."""
