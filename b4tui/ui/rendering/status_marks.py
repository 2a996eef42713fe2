"""The symbol and the theme's role for each status of a tool call or a graph's node."""

TOOL_MARKS = {
    "preparing": ("◌", "muted"),
    "running": ("●", "primary"),
    "waiting": ("!", "warning"),
    "held": ("◌", "muted"),
    "with_client": ("◌", "warning"),
    "completed": ("✓", "success"),
    "failed": ("✗", "error"),
    "denied": ("⊘", "warning"),
    "cancelled": ("–", "muted"),
}
NODE_MARKS = TOOL_MARKS | {"completed": ("◆", "success")}
