"""Permission rules: seeing, testing and changing them."""
