"""Fewer vectors for nearly the same answers."""
