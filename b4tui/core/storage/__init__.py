"""Files and SQLite databases, written so that a crash loses nothing."""
