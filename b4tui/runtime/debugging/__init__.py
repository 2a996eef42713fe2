"""Help for the author of a tool: tracebacks, what it printed, and a debugger."""
