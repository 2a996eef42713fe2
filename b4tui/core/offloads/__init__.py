"""Tool outputs too large for the model: the files that keep them, and the stubs that it gets."""
