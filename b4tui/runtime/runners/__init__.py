"""How each kind of route runs."""
