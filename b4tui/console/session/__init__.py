"""One open console or command: its target, its connection and its shared parts."""
