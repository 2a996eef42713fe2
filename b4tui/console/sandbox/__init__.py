"""A thread's sandbox, seen from the console: its limits, its files, and a shell inside."""
