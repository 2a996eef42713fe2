"""New threads that start from an earlier point of another."""
