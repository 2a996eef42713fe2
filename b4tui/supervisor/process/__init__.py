"""Starting a child process, and ending all of it."""
