"""Making text safe to show, and writing values as text."""
