"""Deciding whether a call may run, and taking the answers."""
