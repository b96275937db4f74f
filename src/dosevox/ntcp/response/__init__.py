"""How the risk follows one dose, and the dose that keeps it under a limit."""
