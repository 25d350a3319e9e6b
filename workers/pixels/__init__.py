"""Surfaces that are only pictures, a mouse and a keyboard."""
