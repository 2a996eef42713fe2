"""`b4tui build`: the files that deploy a Python app."""
