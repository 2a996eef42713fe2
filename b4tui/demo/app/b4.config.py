# Save this file and the runtime reloads. A shell command that no rule covers asks first.
config = {
    "permissions": {
        "allow": {"bash": ["ls"]},
        "deny": {"bash": ["sudo"]},
    },
    "build": {"targets": ["python"]},
}
