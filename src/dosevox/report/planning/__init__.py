"""Pictures and reports of one patient who is being planned."""
