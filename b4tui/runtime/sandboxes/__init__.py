"""Each thread's sandbox: what it starts with, its lifecycle, its rules and its files."""
