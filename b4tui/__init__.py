"""The terminal console for B4.run agent apps."""
