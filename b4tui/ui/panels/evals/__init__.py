"""The Evals panel, and the dialog that saves a thread as an eval."""
