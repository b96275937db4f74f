"""CTs and organs in the form that registration works on."""
