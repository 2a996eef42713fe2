"""Approval requests: their wording, the answers staged for them, and their grants."""
