"""A Node app: its own `b4 dev`, and the bridge that reads its TypeScript."""
