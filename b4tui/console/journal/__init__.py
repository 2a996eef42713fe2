"""What the console itself keeps of threads."""
