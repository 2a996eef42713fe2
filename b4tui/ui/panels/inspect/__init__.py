"""Looking into a thread: its latest turn, its state, and how it differs from another."""
