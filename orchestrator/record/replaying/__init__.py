"""Replaying what a person did, to learn what each step and each value does to the store."""
