"""Records that come and go with time: episodes, their summaries and their expiry."""
