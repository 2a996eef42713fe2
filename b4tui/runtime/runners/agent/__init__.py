"""An agent route: model calls, gated tool calls, and the thread state between them."""
