"""The runtime as a child process: starting, reloading, sharing and ending it."""
