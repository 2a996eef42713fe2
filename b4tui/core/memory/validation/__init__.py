"""Checking a record that a person wrote or imported."""
