"""An app's config: its settings, what is wrong with it, and what a reload changed."""
