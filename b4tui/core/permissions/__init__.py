"""Permission rules: how they match, and the file that keeps them."""
