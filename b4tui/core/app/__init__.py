"""An app as plain data: its folder, its routes, and what its config says."""
