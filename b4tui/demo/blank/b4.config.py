# Every key is optional. `b4tui config` lists them all.
config = {"permissions": {"allow": {"bash": ["ls"]}}}
