"""The Config panel."""
