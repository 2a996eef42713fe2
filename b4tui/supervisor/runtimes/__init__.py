"""Ways to have a runtime: start a Python or a Node one, or use one that is already running."""
