"""Threads: listing them, talking in one, sending its answers, and reading one back."""
