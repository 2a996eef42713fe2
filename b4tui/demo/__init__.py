"""The sample app. `app/` holds its files, which are copied as they are."""
