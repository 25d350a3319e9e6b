"""The user's own app and tasks, as an experiment file describes them."""
