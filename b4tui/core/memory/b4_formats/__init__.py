"""Ids, comparisons and times exactly as B4 makes them."""
