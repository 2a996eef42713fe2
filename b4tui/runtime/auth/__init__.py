"""Who is calling, and what they may do: an app's auth, middleware and thread access policy."""
