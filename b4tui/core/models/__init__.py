"""What both the console and the runtime know of models and their providers."""
