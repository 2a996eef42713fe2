"""Threads and their runs, whatever the kind of route."""
