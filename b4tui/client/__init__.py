"""The Agent Protocol over HTTP: the console's only way to the wire."""
