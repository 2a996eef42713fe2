"""Turning text into styled rows, with no widget."""
