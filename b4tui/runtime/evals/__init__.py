"""Running routes where nothing real is touched, and judging what they do."""
