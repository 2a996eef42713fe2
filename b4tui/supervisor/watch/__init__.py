"""Noticing edits to an app's code."""
