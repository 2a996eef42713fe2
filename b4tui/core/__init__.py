"""What B4 is, with no network and no screen: its files, rules and wire models."""
