"""The runtime away from the console: under `start`, in a web app, or on a LangGraph server."""
