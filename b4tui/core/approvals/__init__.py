"""Requests for approval, their grants, and the record of their answers."""
