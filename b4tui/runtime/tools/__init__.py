"""Tools: an app's own, the five that come with a workspace, `writeTodos` and `task`."""
