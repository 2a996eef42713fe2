"""The Rules panel, and the editor of a rule."""
