"""Threads as their store has them."""
