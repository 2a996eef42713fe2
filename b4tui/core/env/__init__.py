"""An app's env file."""
