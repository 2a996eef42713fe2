"""The Agent Protocol as plain data, shared by the runtime and the client."""
