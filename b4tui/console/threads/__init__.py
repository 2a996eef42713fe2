"""Listing threads, talking in one, and reading one back."""
