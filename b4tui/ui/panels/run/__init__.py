"""The Run panel: threads, the transcript, prompts and the composer."""
