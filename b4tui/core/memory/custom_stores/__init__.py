"""Adapters for a memory store that an app brings."""
