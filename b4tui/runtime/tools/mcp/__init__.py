"""Tools from MCP servers. Only `connection` imports the `mcp` extra."""
