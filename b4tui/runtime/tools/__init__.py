"""Tools: an app's own, and the five that come with a workspace."""
