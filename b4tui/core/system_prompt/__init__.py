"""The system prompt, and the files that go into it."""
