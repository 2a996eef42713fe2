"""An app on a LangGraph server, such as LangSmith's. `b4tui build` writes what imports this."""
