"""Streaming Markdown, drawn as rows for a Line API view."""
