"""What a study says in sentences: its finding, its methods and their terms."""
