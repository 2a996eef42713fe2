"""Long-term memory as a running app has it: the tools, the index, episodes and review."""
