"""Reading a large database by its parts, of which only those that changed are decoded."""
