"""What a supervisor tells its console: the status and the log."""
