"""Where dose acts: the few sources that explain an outcome, and the doubt about each."""
