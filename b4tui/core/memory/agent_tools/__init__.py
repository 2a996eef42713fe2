"""What the agent's `remember` and `recall` tools do."""
