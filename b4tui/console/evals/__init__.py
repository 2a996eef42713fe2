"""Evals from the console and the command line."""
