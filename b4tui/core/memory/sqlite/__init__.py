"""The default store, in B4's `memory.sqlite`."""
