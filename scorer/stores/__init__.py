"""Reading the stores of an instance, wherever its app keeps its records."""
