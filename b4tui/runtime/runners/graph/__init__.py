"""Running an app's own LangGraph graph on a thread."""
