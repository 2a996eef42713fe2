"""A thread's model calls: listed, opened, compared and priced."""
