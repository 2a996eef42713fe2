"""Offloaded tool outputs: listing them, and reading one of any size a page at a time."""
