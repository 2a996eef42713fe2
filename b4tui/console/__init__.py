"""Use cases without a screen, shared by the Textual app and the commands."""
