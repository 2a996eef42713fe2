"""Calling a model: the client, the request and the reply."""
