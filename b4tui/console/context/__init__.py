"""What the model is told: the prompt files, their history, and the assembled prompt."""
