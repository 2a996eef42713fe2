"""One package for each tab of the console."""
