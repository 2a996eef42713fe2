"""Reviewing and managing long-term memory."""
