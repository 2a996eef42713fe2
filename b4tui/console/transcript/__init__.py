"""A thread's events as blocks to show."""
