"""Finding and ranking records, the same way on every store."""
