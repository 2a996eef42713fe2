"""Keeping things current without blocking the screen."""
