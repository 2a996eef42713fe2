"""Evaluating an app's config and code."""
