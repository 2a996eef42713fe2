"""The Agent Protocol over HTTP."""
