"""The Context panel."""
