"""One runtime for an app, however many consoles and commands use it."""
