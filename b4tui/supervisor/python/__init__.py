"""Running a Python app's runtime."""
